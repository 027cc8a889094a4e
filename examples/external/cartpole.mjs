// Trains a cart to balance a pole, over HTTP. It needs Node.js 18, and no packages.
//
//   REPLAYFORGE_URL=http://127.0.0.1:8000 REPLAYFORGE_TOKEN=… node cartpole.mjs outside_cartpole

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const TRAINING_CARTS = 8;
const EVALUATION_CARTS = 8;
const { REPLAYFORGE_URL, REPLAYFORGE_TOKEN } = process.env;
const url = `${REPLAYFORGE_URL}/v1/experiments/${encodeURIComponent(process.argv[2])}/steps`;

// The first step of a new episode. An evaluation episode scores the policy, and is not trained on.
function begin(evaluation) {
  const observation = Array.from({ length: 4 }, () => 0.1 * Math.random() - 0.05);
  return { episode: randomUUID(), step: 0, observation, evaluation };
}

// The step that follows a push, 20 ms later (Barto, Sutton and Anderson, 1983).
function advance({ episode, step, observation, evaluation }, action) {
  const [position, speed, angle, spin] = observation;
  const [gravity, mass, poleMass, halfLength, seconds] = [9.8, 1.1, 0.1, 0.5, 0.02];
  const [sin, cos] = [Math.sin(angle), Math.cos(angle)];
  const push = ((action === "right" ? 10 : -10) + poleMass * halfLength * spin ** 2 * sin) / mass;
  const turn = (gravity * sin - cos * push) / (halfLength * (4 / 3 - (poleMass * cos ** 2) / mass));
  const next = [
    position + seconds * speed,
    speed + seconds * (push - (poleMass * halfLength * turn * cos) / mass),
    angle + seconds * spin,
    spin + seconds * turn,
  ];
  const terminated = Math.abs(next[0]) > 2.4 || Math.abs(next[2]) > Math.PI / 15;
  return { episode, step: step + 1, observation: next, reward: 1, terminated, evaluation };
}

// Sends the same body until it is answered. That is safe, since a repeated step counts once.
async function send(steps) {
  const headers = { Authorization: `Bearer ${REPLAYFORGE_TOKEN}`, "Content-Type": "application/json" };
  for (;;) {
    try {
      const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(steps) });
      const body = await reply.json();
      if (reply.status !== 503) return { status: reply.status, body };
      console.log(body.detail);
    } catch (error) {
      console.log(`${error.cause ?? error}; trying again`);
    }
    await sleep(1000);
  }
}

let steps = Array.from({ length: TRAINING_CARTS + EVALUATION_CARTS }, (_, cart) =>
  begin(cart >= TRAINING_CARTS),
);
for (;;) {
  const { status, body } = await send(steps);
  if (status === 200) {
    // A null action means that the episode is over.
    steps = steps.map((step, cart) =>
      body[cart].action === null ? begin(step.evaluation) : advance(step, body[cart].action),
    );
  } else if (status === 422 && body.errors[0].field.endsWith(".episode")) {
    const cart = parseInt(body.errors[0].field); // its episode was lost, as in a suspend
    steps[cart] = begin(steps[cart].evaluation);
  } else {
    console.log(body.detail);
    process.exit(status === 409 ? 0 : 1);
  }
}
