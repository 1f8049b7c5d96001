"""Learn each record of a Kafka topic once, through rebalances and kills. Run as many of these as you like.

    python examples/kafka_consumer.py http://localhost:8000/v1/models/MODEL TOPIC --brokers localhost:9092 --target y

A record is a JSON object, such as {"load": 5, "y": 15}. Each partition is a named stream, whose position Vermis commits
with the weights. That position decides where to read from. Set VERMIS_TOKEN if the service has a token.
"""

import argparse
import json
import logging
import os
import time
from typing import Any

import httpx
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

BATCH = 500


class Learner:
    def __init__(self, consumer: Consumer, model: httpx.Client, topic: str, target: str) -> None:
        self.consumer, self.model, self.topic, self.target = consumer, model, topic, target
        self.positions: dict[int, int] = {}
        self.batch: list[Message] = []

    def run(self) -> None:
        self.consumer.subscribe([self.topic], on_assign=self.assigned, on_revoke=lambda *_: self.batch.clear())
        while True:
            while len(self.batch) < BATCH and (message := self.consumer.poll(0 if self.batch else 1)) is not None:
                if (error := message.error()) is None:
                    self.batch.append(message)
                elif error.fatal():
                    raise KafkaException(error)
                else:
                    logging.warning(error.str())
            batch, self.batch = self.batch, []
            for partition in {message.partition() for message in batch}:
                self.learn(partition, [message for message in batch if message.partition() == partition])

    def assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            position = self.call("GET", f"streams/{self.topic}.{each.partition}").raise_for_status().json()["offset"]
            self.positions[each.partition] = position
            # A stream that is new starts where the group is, or else at the earliest record.
            each.offset = position or each.offset
        consumer.assign(partitions)

    def learn(self, partition: int, messages: list[Message]) -> None:
        start, end = self.positions[partition], messages[-1].offset() + 1
        lines = [line for message in messages if message.offset() >= start and (line := one_line(message))]
        if not lines:
            return
        # The range begins at the position, and so covers any gap before its first record.
        query = {"stream": f"{self.topic}.{partition}", "offset": start, "end": end}
        query |= {"target": self.target, "on_error": "skip"}
        headers = {"content-type": "application/x-ndjson"}
        response = self.call("POST", "learn", params=query, content="".join(lines), headers=headers)
        reply = response.json()
        if response.is_error and not reply["code"].startswith("stream_"):
            raise RuntimeError(reply["detail"])
        for cause in reply.get("errors", ()):
            logging.warning("Skipped in partition %d: %s", partition, cause["detail"])
        self.positions[partition] = reply["offset"]
        place = TopicPartition(self.topic, partition, reply["offset"])
        if reply["offset"] != end:
            # Another consumer got further, or the model was restored.
            self.consumer.seek(place)
        # Kafka's own offsets only show the lag.
        self.consumer.commit(offsets=[place])

    def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Every request here is safe to repeat, so it is sent until the service takes it or refuses it."""
        while True:
            try:
                if not (response := self.model.request(method, path, **request)).is_server_error:
                    return response
                logging.warning(response.text)
            except httpx.TransportError as error:
                logging.warning(error)
            time.sleep(1)


def one_line(message: Message) -> str | None:
    """None for a tombstone, and for what is not a JSON object."""
    try:
        if isinstance(record := json.loads(message.value() or "null"), dict):
            return json.dumps(record) + "\n"
    except ValueError:
        logging.warning("Skipped in partition %d: offset %d is not JSON.", message.partition(), message.offset())
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="the model's URL")
    parser.add_argument("topic")
    parser.add_argument("--brokers", default="localhost:9092")
    parser.add_argument("--target", default="y", help="the field to learn")
    parser.add_argument("-X", action="append", default=[], metavar="NAME=VALUE", help="a setting of librdkafka")
    options = parser.parse_args()
    settings = {"bootstrap.servers": options.brokers, "group.id": f"vermis-{options.model.rpartition('/')[2]}"}
    settings |= {"auto.offset.reset": "earliest", "enable.auto.commit": "false"}
    consumer = Consumer(settings | dict(each.split("=", 1) for each in options.X))
    token = os.environ.get("VERMIS_TOKEN")
    with httpx.Client(base_url=options.model, headers={"authorization": f"Bearer {token}"} if token else {}) as model:
        try:
            Learner(consumer, model, options.topic, options.target).run()
        finally:
            consumer.close()


if __name__ == "__main__":
    main()
