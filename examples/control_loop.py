"""Control an arm through the WebSocket, with a model that learns the arm's dynamics as it moves.

    python examples/control_loop.py [http://localhost:8000] [--model arm-controller] [--seconds 40]

The arm is simulated here; put your own plant in `move`. Set VERMIS_TOKEN if the service has a token.
"""

import argparse
import json
import math
import os

import httpx
from websockets.sync.client import connect

INERTIA, FRICTION, WEIGHT = 0.15, 0.1, 7.35
KP, KD = 20.0, 3.0
DT = 0.02
RATES = {"theta_ddot": 0.002 * DT, "theta_dot": 0.1 * DT, "sin_theta": 2 * DT}
SPEC = {"algorithm": "linear_regression", "rule": "sgd", "bias": False, "learning_rate": RATES}


def move(angle: float, velocity: float, torque: float) -> tuple[float, float]:
    """The plant: a hanging rod, one step later."""
    h = DT / 20
    for _ in range(20):
        angle += velocity * h / 2
        velocity += (torque - WEIGHT * math.sin(angle) - FRICTION * velocity) / INERTIA * h
        angle += velocity * h / 2
    return angle, velocity


def desired(time: float) -> tuple[float, float, float]:
    """The angle, velocity and acceleration of 0.6 sin πt + 0.3 sin 3πt."""
    waves = [(0.6, math.pi), (0.3, 3 * math.pi)]
    return (
        sum(size * math.sin(speed * time) for size, speed in waves),
        sum(size * speed * math.cos(speed * time) for size, speed in waves),
        sum(-size * speed**2 * math.sin(speed * time) for size, speed in waves),
    )


def features(step: int) -> dict[str, float]:
    # A torque is held for a step, so it must suit the middle of that step.
    angle, velocity, acceleration = desired((step + 0.5) * DT)
    return {"theta_ddot": acceleration, "theta_dot": velocity, "sin_theta": math.sin(angle)}


def control(url: str, headers: dict[str, str], seconds: int) -> None:
    with connect(url.replace("http", "ws", 1) + "/ws", additional_headers=headers) as socket:

        def ask(*messages: dict[str, object]) -> float:
            """Several messages in one round trip, of which the last is a `predict`."""
            socket.send(json.dumps(messages))
            replies = json.loads(socket.recv())
            for reply in replies:
                if "code" in reply:
                    raise SystemExit(reply["detail"])
            return float(replies[-1]["predictions"][0])

        angle, velocity, _ = desired(0)
        feedforward, squares, cycle = ask({"op": "predict", "x": features(0)}), 0.0, round(2 / DT)
        for step in range(round(seconds / DT)):
            goal, goal_velocity, _ = desired(step * DT)
            feedback = KP * (goal - angle) + KD * (goal_velocity - velocity)
            squares += (goal - angle) ** 2
            angle, velocity = move(angle, velocity, feedforward + feedback)
            # The right torque is never known. What the servo had to add stands in for the model's error.
            feedforward = ask(
                {"op": "learn", "x": features(step), "error": feedback}, {"op": "predict", "x": features(step + 1)}
            )
            if (step + 1) % cycle == 0:
                print(f"{(step + 1) * DT:4.0f} s  tracking error {math.sqrt(squares / cycle):.6f} rad")
                squares = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description="Control a simulated arm through the WebSocket.")
    parser.add_argument("service", nargs="?", default="http://localhost:8000")
    parser.add_argument("--model", default="arm-controller", help="created if it is new, and otherwise carried on")
    parser.add_argument("--seconds", type=int, default=40, help="of simulated time")
    options = parser.parse_args()
    url = f"{options.service.rstrip('/')}/v1/models/{options.model}"
    headers = {"authorization": f"Bearer {token}"} if (token := os.environ.get("VERMIS_TOKEN")) else {}
    created = httpx.put(url, json=SPEC, headers=headers)
    if created.is_error:
        raise SystemExit(created.json()["detail"])
    control(url, headers, options.seconds)
    print(json.dumps(httpx.get(f"{url}/weights", headers=headers).json()["weights"]))


if __name__ == "__main__":
    main()
