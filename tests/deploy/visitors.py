"""Who gets to run code on a test's own Dask server. As a script, it asks each HOST:PORT that it is given."""

import asyncio
import json
import os
import pickle
import ssl
import sys

from distributed import Security
from distributed.comm import connect

from btc_dask.cli.tls import secured


def admitted(address, ours):
    """The strangers accept any server, so that it is the server which refuses them."""
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with secured(b"another key"):
        other = Security().get_connection_args("client")["ssl_context"]
    for context in (anonymous, other):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    visitors = {
        "plain": None,
        "no key": anonymous,
        "another key": other,
        "the key": ours.get_connection_args("client")["ssl_context"],
    }
    return [name for name, context in visitors.items() if asyncio.run(_runs_code(address, context))]


async def _runs_code(address, context):
    try:
        comm = await connect(f"{'tls' if context else 'tcp'}://{address}", ssl_context=context)
    except OSError:
        return False
    try:
        for operation in ("run", "run_function"):  # A worker's name for it, and the scheduler's.
            await comm.write({"op": operation, "function": pickle.dumps(os.getpid), "reply": True})
            if (await comm.read() or {}).get("status") == "OK":
                return True
        return False
    finally:
        comm.abort()


if __name__ == "__main__":
    with secured(os.environb[b"BTC_DASK_CLUSTER_KEY"]):
        security = Security()
    print(json.dumps({address: admitted(address, security) for address in sys.argv[1:]}))
