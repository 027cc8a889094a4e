env: {import: "battery:Battery"}
stop: {env_steps: 60000}
