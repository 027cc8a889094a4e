# Learns from a table of logs alone. docs/offline-rl.md has the commands.
name: battery_log
data: {offline: battery-log}
stop: {updates: 10000}
