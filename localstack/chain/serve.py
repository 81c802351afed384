"""A local Solana chain: the registry program on LiteSVM, which is the validator's runtime, behind JSON-RPC.

usage: serve.py [KEYPAIR.json ...]

It writes each keypair file with 100 SOL in it, prints its URL and the program's id, and exits when standard input
closes. LiteSVM has no network, so what a cluster does to a transaction on its way is done here: see Faults.
"""

import base64
import json
import os
import sys
import threading
import time
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from solders.account import Account
from solders.hash import Hash
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction
from solders.transaction_metadata import FailedTransactionMetadata

PROGRAM = Pubkey.from_string("A4EhtzPrshoWnJ5cJEWFy6ZfWfbtjbXLecD4Zy5CAPJj")  # made up
PROGRAM_FILE = Path(__file__).resolve().parents[2] / "infra" / "program" / "registry.so"
MAX_TRANSACTION_BYTES = 1232
BLOCKHASH_LIFE = 150  # blocks
SLOT_SECONDS = 0.4


@dataclass
class Faults:
    """The method setFaults sets these. A count goes down each time its fault happens."""

    drop: int = 0  # Transactions that are accepted and never land.
    expire: int = 0  # The same, and the chain then moves past their blockhash.
    loseReply: int = 0  # Transactions that land although the sender gets status 502.
    lag: int = 0  # Reads that go to a node which has not seen the latest transaction.
    hold: bool = False  # While it is set, transactions wait. Then they land in order.


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        self.error = {"code": code, "message": message, "data": data}


class LostReply(Exception):
    pass


def error_of(result: Any) -> Any:
    return json.loads(result.to_json())["err"] if isinstance(result, FailedTransactionMetadata) else None


class Chain:
    """Its public methods are those of the JSON-RPC interface. Each slot has a block."""

    def __init__(self) -> None:
        self.svm = LiteSVM().with_blockhash_check(False).with_transaction_history(0)
        self.svm.add_program_from_file(PROGRAM, PROGRAM_FILE)
        self.faults = Faults()
        self.started = time.monotonic()
        self.extra_slots = 1
        self.extra_seconds = 0
        self.last_valid: dict[Hash, int] = {}
        self.held: list[VersionedTransaction] = []
        self.landed: dict[str, dict] = {}
        self.compute_units = 0
        # What a lagging node sees: the slot before the latest transaction, and the accounts that it then changed.
        self.past_slot = 1
        self.past_accounts: dict[Pubkey, Account | None] = {}

    def _slot(self) -> int:
        return self.extra_slots + int((time.monotonic() - self.started) / SLOT_SECONDS)

    def _at_slot(self, value: Any) -> dict:
        return {"context": {"slot": self._slot()}, "value": value}

    def _happens(self, fault: str) -> bool:
        count = getattr(self.faults, fault)
        setattr(self.faults, fault, max(count - 1, 0))
        return count > 0

    def _set_clock(self) -> None:
        clock = self.svm.get_clock()
        clock.unix_timestamp = int(time.time()) + self.extra_seconds
        self.svm.set_clock(clock)

    def _obstacle(self, tx: VersionedTransaction) -> str | None:
        if self.last_valid.get(tx.message.recent_blockhash, -1) < self._slot():
            return "BlockhashNotFound"
        return "AlreadyProcessed" if str(tx.signatures[0]) in self.landed else None

    def _land(self, tx: VersionedTransaction) -> None:
        if self._obstacle(tx):
            return
        self.past_slot = self._slot()
        self.past_accounts = {key: self.svm.get_account(key) for key in tx.message.account_keys}
        self.extra_slots += 1
        self._set_clock()
        result: Any = self.svm.send_transaction(tx)
        error = error_of(result)
        if error in ("AccountNotFound", "InsufficientFundsForFee", "SignatureFailure"):
            return  # No block takes a transaction whose fee cannot be collected.
        meta = result.meta() if error else result
        self.landed[str(tx.signatures[0])] = {"slot": self._slot(), "err": error, "confirmationStatus": "confirmed"}
        self.compute_units += meta.compute_units_consumed()

    def sendTransaction(self, encoded: str, options: dict) -> str:
        raw = base64.b64decode(encoded)
        if len(raw) > MAX_TRANSACTION_BYTES:
            raise RpcError(-32602, f"transaction too large: {len(raw)} bytes (max: {MAX_TRANSACTION_BYTES} bytes)")
        tx = VersionedTransaction.from_bytes(raw)
        if not options.get("skipPreflight"):
            self._set_clock()
            if error := self._obstacle(tx) or error_of(self.svm.simulate_transaction(tx)):
                raise RpcError(-32002, "Transaction simulation failed", {"err": error})
        if self._happens("expire"):
            self.extra_slots += BLOCKHASH_LIFE + 1
        elif self.faults.hold:
            self.held.append(tx)
        elif not self._happens("drop"):
            self._land(tx)
        if self._happens("loseReply"):
            raise LostReply
        return str(tx.signatures[0])

    def getSignatureStatuses(self, signatures: list[str], _options: Any = None) -> dict:
        return self._at_slot([self.landed.get(signature) for signature in signatures])

    def getLatestBlockhash(self, _options: Any = None) -> dict:
        slot = self._slot()
        blockhash = Hash.hash(str(slot).encode())
        self.last_valid[blockhash] = slot + BLOCKHASH_LIFE
        return self._at_slot({"blockhash": str(blockhash), "lastValidBlockHeight": slot + BLOCKHASH_LIFE})

    def getBlockHeight(self, _options: Any = None) -> int:
        return self._slot()

    def getAccountInfo(self, address: str, options: dict) -> dict:
        key = Pubkey.from_string(address)
        slot, account = self._slot(), self.svm.get_account(key)
        if self._happens("lag"):
            slot, account = self.past_slot, self.past_accounts.get(key, account)
        if slot < options.get("minContextSlot", 0):
            raise RpcError(-32016, "Minimum context slot has not been reached", {"contextSlot": slot})
        value = None
        if account and account.lamports > 0:
            data = [base64.b64encode(account.data).decode(), "base64"]
            value = {"data": data, "owner": str(account.owner), "lamports": account.lamports, "rentEpoch": 0}
        return {"context": {"slot": slot}, "value": value}

    def getBalance(self, address: str, _options: Any = None) -> dict:
        return self._at_slot(self.svm.get_balance(Pubkey.from_string(address)) or 0)

    def requestAirdrop(self, address: str, lamports: int, _options: Any = None) -> str:
        result: Any = self.svm.airdrop(Pubkey.from_string(address), lamports)
        if error := error_of(result):
            raise RpcError(-32602, f"the airdrop failed: {error}")
        return str(result.signature())

    # No real node has the methods below.

    def setFaults(self, faults: dict) -> None:
        self.faults = replace(Faults(), **faults)
        while self.held and not self.faults.hold:
            self._land(self.held.pop(0))

    def advanceClock(self, seconds: int) -> None:
        self.extra_seconds += seconds

    def getCounts(self) -> dict:
        held = len({tx.signatures[0] for tx in self.held})
        return {"landed": len(self.landed), "held": held, "computeUnits": self.compute_units}


def serve(chain: Chain) -> ThreadingHTTPServer:
    lock = threading.Lock()

    def answer(request: dict) -> dict:
        method = vars(Chain).get(request["method"])
        if method is None or request["method"].startswith("_"):
            return {"error": {"code": -32601, "message": "Method not found"}}
        try:
            with lock:
                return {"result": method(chain, *request.get("params") or [])}
        except RpcError as refusal:
            return {"error": refusal.error}
        except (TypeError, ValueError) as problem:
            return {"error": {"code": -32602, "message": f"Invalid params: {problem}"}}

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **answer(request)}).encode()
            except LostReply:
                self.send_error(502)
                return
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, request: Any, client_address: Any) -> None:
            if not isinstance(sys.exc_info()[1], ConnectionError):  # A caller may leave at any time.
                super().handle_error(request, client_address)

    return Server(("127.0.0.1", 0), Handler)


def main() -> None:
    chain = Chain()
    for path in sys.argv[1:]:
        keypair = Keypair()
        chain.requestAirdrop(str(keypair.pubkey()), 100 * 10**9)
        if os.path.exists(path):
            sys.exit(f"{path} exists, and may hold a real wallet. Remove it, or name another file.")
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(keypair.to_json())
    server = serve(chain)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port} {PROGRAM}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
