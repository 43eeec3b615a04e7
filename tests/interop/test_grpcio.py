"""Surefoot against grpcio, as its client and as its server. Run it with .ci/grpc-interop."""

import json
import os
import queue
import subprocess
import threading
import time
import unittest
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import grpc
from inventory_pb2 import Item
from inventory_pb2_grpc import InventoryServicer, InventoryStub, add_InventoryServicer_to_server

RUST = os.environ["SUREFOOT_INTEROP"]
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
DEADLINE_EXCEEDED = grpc.StatusCode.DEADLINE_EXCEEDED

Call = namedtuple("Call", "at metadata time_left")


def hang(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(60)


class Leaf(InventoryServicer):
    """Echoes quantities, and misbehaves as the first message's SKU says."""

    def __init__(self):
        self.calls = []

    def admit(self, sku, context):
        self.calls.append(Call(time.monotonic(), dict(context.invocation_metadata()), context.time_remaining()))
        fault, _, pushback = sku.partition(" ")
        if fault == "hang":
            hang(context)
        if fault == "late":
            context.send_initial_metadata([("begun", "yes")])
        if fault in ("down", "late") or (fault == "blip" and len(self.calls) == 1):
            if pushback:
                context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)])
            context.abort(UNAVAILABLE, "restarting")

    def Check(self, item, context):
        self.admit(item.sku, context)
        return item

    Reserve = Check

    def List(self, item, context):
        self.admit(item.sku, context)
        yield from (Item(quantity=quantity) for quantity in (1, 2, 3))
        if item.sku == "stall":
            hang(context)

    def Restock(self, items, context):
        items = list(items)
        self.admit(items[0].sku, context)
        return Item(quantity=sum(item.quantity for item in items))

    def Track(self, items, context):
        first = next(items)
        self.admit(first.sku, context)
        yield first
        yield from items


class WithLeaf(unittest.TestCase):
    def setUp(self):
        self.leaf = Leaf()
        server = grpc.server(ThreadPoolExecutor(8))
        add_InventoryServicer_to_server(self.leaf, server)
        self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        self.addCleanup(lambda: server.stop(0).wait())


class SurefootCallsGrpcio(WithLeaf):
    def call(self, *arguments):
        """Returns what the Rust client printed, and how many calls arrived."""
        self.leaf.calls.clear()
        printed = subprocess.check_output([RUST, "call", self.address, *arguments], text=True, timeout=60)
        return printed.strip(), len(self.leaf.calls)

    def test_a_blip_is_hidden_in_every_kind_of_call(self):
        for method, expected in [("Check", "[1]"), ("List", "[1, 2, 3]"), ("Restock", "[6]"), ("Track", "[1, 2, 3]")]:
            with self.subTest(method):
                self.assertEqual(self.call(method, "blip"), (expected, 2))

    def test_a_write_is_not_repeated(self):
        self.assertEqual(self.call("Reserve", "blip"), ("Unavailable Uncertain MayHaveBeenApplied", 1))

    def test_headers_commit_the_call(self):
        self.assertEqual(self.call("Check", "late"), ("Unavailable", 1))

    def test_a_retry_says_so(self):
        self.assertEqual(self.call("Check", "down"), ("Unavailable Uncertain AttemptsSpent", 3))
        self.assertEqual([call.metadata.get("x-request-is-retry") for call in self.leaf.calls], [None, "true", "true"])

    def test_pushback_is_waited_out_and_the_timeout_shrinks_by_it(self):
        self.assertEqual(self.call("Check", "blip 1000", "20000"), ("[1]", 2))
        first, second = self.leaf.calls
        self.assertGreaterEqual(second.at - first.at, 1)
        self.assertTrue(5 < second.time_left < 19.1, second.time_left)

    def test_negative_pushback_stops_the_call(self):
        self.assertEqual(self.call("Check", "blip -1"), ("Unavailable Uncertain UpstreamForbids", 1))

    def test_the_deadline_is_deadline_exceeded(self):
        self.assertEqual(self.call("Check", "hang", "1500"), ("DeadlineExceeded Uncertain NoTimeLeft", 1))
        self.assertRegex(self.call("List", "stall", "1500")[0], "^DeadlineExceeded")


class GrpcioCallsSurefoot(WithLeaf):
    """grpcio calls a tonic server under the layers, which calls the leaf."""

    def setUp(self):
        super().setUp()
        relay = self.enterContext(subprocess.Popen([RUST, "relay", self.address], stdout=subprocess.PIPE, text=True))
        self.addCleanup(relay.kill)
        self.relay = relay.stdout.readline().strip()
        self.stub = self.connect()

    def connect(self, *options):
        return InventoryStub(self.enterContext(grpc.insecure_channel(self.relay, [("grpc.enable_http_proxy", 0), *options])))

    def failure(self, call):
        with self.assertRaises(grpc.RpcError) as raised:
            call()
        return raised.exception

    def test_every_kind_of_call_passes_and_a_blip_is_hidden(self):
        self.assertEqual(self.stub.Check(Item(sku="blip", quantity=7)).quantity, 7)
        self.assertEqual([item.quantity for item in self.stub.List(Item())], [1, 2, 3])
        self.assertEqual(self.stub.Restock(Item(quantity=n) for n in (1, 2, 3)).quantity, 6)
        messages = queue.Queue()
        answers = self.stub.Track(iter(messages.get, None))
        for quantity in (1, 2, 3):
            messages.put(Item(quantity=quantity))
            self.assertEqual(next(answers).quantity, quantity)
        messages.put(None)
        self.assertEqual(list(answers), [])

    def test_the_callers_deadline_reaches_the_leaf_but_cannot_extend_the_servers(self):
        self.stub.Check(Item(), timeout=2)
        self.stub.Check(Item(), timeout=3600)
        shortened, capped = (call.time_left for call in self.leaf.calls)
        self.assertTrue(shortened < 2 < capped < 4, (shortened, capped))

    def test_the_servers_deadline_is_deadline_exceeded(self):
        self.assertEqual(self.failure(lambda: self.stub.Check(Item(sku="hang"))).code(), DEADLINE_EXCEEDED)
        self.assertEqual(self.failure(lambda: list(self.stub.List(Item(sku="stall")))).code(), DEADLINE_EXCEEDED)

    def test_a_failure_that_was_retried_is_marked(self):
        failure = self.failure(lambda: self.stub.Check(Item(sku="down")))
        self.assertEqual((failure.code(), failure.details(), len(self.leaf.calls)), (UNAVAILABLE, "restarting", 3))
        self.assertIn(("x-already-retried", "true"), failure.trailing_metadata())

    def test_grpcios_own_retries_are_not_multiplied(self):
        policy = {
            "maxAttempts": 3,
            "initialBackoff": "0.01s",
            "maxBackoff": "0.01s",
            "backoffMultiplier": 1,
            "retryableStatusCodes": ["UNAVAILABLE"],
        }
        config = json.dumps({"methodConfig": [{"name": [{"service": "shop.Inventory"}], "retryPolicy": policy}]})
        stub = self.connect(("grpc.service_config", config))
        self.assertEqual(self.failure(lambda: stub.Check(Item(sku="down"))).code(), UNAVAILABLE)
        # Three for its first attempt, then one for each that carries grpc-previous-rpc-attempts. Not nine.
        self.assertEqual(len(self.leaf.calls), 3 + 1 + 1)


if __name__ == "__main__":
    unittest.main()
