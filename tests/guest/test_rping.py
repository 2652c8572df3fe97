# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The module against Debian's rping."""

import pytest

from support.cases import MODES, one_kernel_if_short, pick
from support.procfs import all_pass, await_traffic, errno_of, latest, passes, run, serve, write

# rping's text has a first letter that comes round after 58 pings, so one run makes more than that.
RUNS = list(zip(MODES, (64, 65535, 26, 4097, 1000, 30000), pick(short=[60] + [3] * 5,
                                                                long=[60] * 6)))


def rping_server(guest, addr, flags):
    job = guest.start(f"exec rping -s -a {addr} {flags}")
    guest.wait_until(lambda: "LISTEN" in guest.run("rdma resource show cm_id").out)
    return job


@one_kernel_if_short
def test_rping_as_the_client(pair, provider):
    near, far = pair
    addr = far.addr(provider)
    for mode, size, count in RUNS:
        server = serve(far, f"addr={addr},mem_mode={mode}")
        client = near.run(f"steady-rping -c -a {addr} -C {count} -S {size} -V -v")
        assert client.rc == 0 and f"ping data: rdma-ping-{count - 1}: " in client.out, client
        assert "mismatch" not in client.err
        assert server.wait().rc == 0
        served = latest(far)[0]
        assert (served.protocol, served.messages, served.size) == ("rping", count, size)


@one_kernel_if_short
def test_rping_as_the_server(pair, provider):
    near, far = pair
    addr = far.addr(provider)
    for mode, size, count in RUNS:
        server = rping_server(far, addr, f"-S {size} -V -v")
        outcome = passes(near, f"client,addr={addr},mem_mode={mode},size={size},count={count},"
                               "validate")
        assert (outcome.protocol, outcome.messages) == ("rping", count)
        assert f"server ping data: rdma-ping-{count - 1}: " in server.wait().out


@pytest.mark.one_kernel
def test_a_persistent_server_takes_both_protocols(guest, provider):
    addr = guest.addr6(provider)
    server = serve(guest, f"addr6={addr},persist")
    guest.run(f"steady-rping -c -a {addr} -C 3 -V", check=True)
    all_pass(guest, [f"client,addr={addr},count=3"])
    guest.run(f"steady-rping -c -a {addr} -C 3 -V", check=True)
    guest.wait_until(lambda: len(guest.read("/proc/krping").splitlines()) == 1)
    server.signal("INT")
    server.wait()
    assert (latest(guest)[0].clients, latest(guest)[0].bad_clients) == (3, 0)


@pytest.mark.one_kernel
@pytest.mark.parametrize("options, words", [
    ("bw", "rping"),
    ("size=4M", "2097152 bytes"),
    ("size=1M,mem_mode=dma_mr", "262144 bytes"),
])
def test_what_rping_cannot_do_is_refused(guest, options, words):
    server = rping_server(guest, "192.0.2.1", "")
    outcome = run(guest, f"client,addr=192.0.2.1,count=1,{options}")
    assert outcome.reason == "unsupported" and words in outcome.message
    server.signal("KILL")
    server.wait()


@pytest.mark.one_kernel
def test_a_size_that_rping_was_not_given(guest, provider):
    server = rping_server(guest, guest.addr(provider), "-S 64")
    outcome = run(guest, f"client,addr={guest.addr(provider)},count=1,size=5000")
    # siw's TERMINATE races with its disconnection.
    assert outcome.error in ("ECONNRESET", "EIO") and "rping's -S" in outcome.next
    server.signal("KILL")
    server.wait()


@pytest.mark.one_kernel
def test_stopping_an_endless_ping_of_rping_passes(guest, provider):
    server = rping_server(guest, guest.addr(provider), "")
    client = guest.start(f"trap : INT; {write(f'client,addr={guest.addr(provider)},validate')}")
    await_traffic(guest)
    client.signal("INT")
    assert errno_of(client.wait()) is None
    server.wait()
