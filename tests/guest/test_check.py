# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl check on the stock providers, whose bugs docs/reference/drivers.md traces."""

import json
from xml.etree import ElementTree

import pytest

from support.cases import LONG
from support.check import check, named, stock_failures, stock_notes

one_kernel = pytest.mark.one_kernel

BOTH = "reg:a:len=8K/reg:x:len=8K"


def run(guest, options):
    return guest.run(f"krpingctl run '{options}'")


@pytest.mark.parametrize("repeat", range(10 if LONG else 1))
def test_the_stock_drivers_have_their_known_bugs_and_no_others(guest, provider, repeat):
    report = check(guest, guest.device(provider), 1)
    causes = 9 if provider == "siw" else 4 if guest.kernel.name == "6.1" else 5
    assert named(report, "fail") == stock_failures(guest, provider)
    assert named(report, "note") == stock_notes(guest, provider)
    assert report["devices"][0]["storage"] == {"NVMe-oF": "yes", "NFS/RDMA": "yes"}
    assert all(case["detail"] for case in report["cases"] if case["verdict"] != "pass")

    found = [cause for cause in report["causes"] if cause["verdict"] == "fail"]
    assert len(found) == causes
    # Side by side, since several wait for what never comes.
    again = [guest.start(f"krpingctl run '{cause['reproduce']}'") for cause in found]
    assert [job.wait().rc for job in again] == [1] * causes


@one_kernel
@pytest.mark.kernel_complains("WARNING: .*alloc")
def test_a_large_mr_of_large_pages_is_tried_only_if_dangerous(new_guest):
    guest, case = new_guest(), "rxe0 --only layout/page-size/2M-in-a-large-mr"
    assert "--dangerous" in check(guest, case, 3)["cases"][0]["detail"]
    report = check(guest, f"{case} --only 'transfer/empty-sges*' --dangerous --jobs 1", 1)
    assert [cause["cause"] for cause in report["causes"]] == ["the kernel logs a warning"]
    assert "transfer/empty-sges-between" in named(report, "pass")


@one_kernel
def test_expect_log_and_junit(guest, faults):
    some = "rxe0 --only transfer/write/small --only protection/domain/invalidate"
    before = check(guest, f"{some} --log /tmp/log --junit /tmp/junit", 1)
    assert {case["reproduce"] for case in before["cases"]} <= set(guest.read("/tmp/log").split())
    suite = ElementTree.fromstring(guest.read("/tmp/junit"))[0]
    assert [[part.tag for part in case] for case in suite] == [[], ["failure"]]

    text = json.dumps(before, indent=1).replace("\n", "\r\n")
    guest.put("/tmp/before", text.encode("utf-8-sig"))
    assert check(guest, f"{some} --expect /tmp/before --junit /tmp/junit", 0)["worse"] == []
    suite = ElementTree.fromstring(guest.read("/tmp/junit"))[0]
    assert [[part.tag for part in case] for case in suite] == [[], ["skipped"]]
    assert suite.get("failures") == "0"
    guest.put("/tmp/cut", text[:200].encode())
    assert "cut short" in check(guest, f"{some} --expect /tmp/cut", 2)["error"]["message"]

    faults.on("corrupt", op="write", offset=10)
    after = check(guest, f"{some} --expect /tmp/before --junit /tmp/junit", 1)
    suite = ElementTree.fromstring(guest.read("/tmp/junit"))[0]
    assert [[part.tag for part in case] for case in suite][:2] == [["failure"], ["skipped"]]
    assert [change["name"] for change in after["worse"]] == ["transfer/write/small"]
    faults.off()
    guest.put("/tmp/after", json.dumps(after).encode())
    again = check(guest, f"{some} --expect /tmp/after", 0)
    assert [change["name"] for change in again["better"]] == ["transfer/write/small"]


@one_kernel
def test_explore_shrinks_what_it_finds(guest, faults):
    assert named(check(guest, "rxe0 --explore 2 --seed 1", 0), "pass") == {"explore/1"}
    faults.on("bad_rkey", op="read", times=0)
    found = check(guest, "rxe0 --explore 0.1 --seed 1", 1)["causes"][0]["reproduce"]
    assert len(found.split("/")) == 3 and "read:" in found
    assert run(guest, found).rc == 1
    faults.off()
    assert run(guest, found).rc == 0


@one_kernel
def test_the_userspace_engine_runs_what_it_can_express(guest, provider):
    report = check(guest, f"{guest.device(provider)} --engine user --only 'transfer/read/*' "
                          "--only 'protection/*/write' --only address/zero --only keys/remap",
                   1 if provider == "siw" else 0)
    assert named(report, "fail") == ({"address/zero"} if provider == "siw" else set())
    assert {"transfer/read/small", "protection/rights/write"} <= named(report, "pass")
    assert "keys/remap" in named(report, "skip")


@one_kernel
def test_a_probe_keeps_to_its_memory_and_its_privileges(guest):
    def error(steps, options=""):
        result = run(guest, f"loopback,addr={guest.addr('rxe')},{options}probe={steps}")
        return result.rc, result.err

    for rc, words, outcome in (
        (2, "no such step", error("wrote:a:x")),
        (2, "4096 bytes out of a region", error(f"{BOTH}/write:a:x:len=64:to=1M")),
        (2, "0 bytes out of a region",
         error("reg:a:len=65/global:x:len=64/write:a:x:len=65", "mem_mode=dma_mr,")),
        (2, "DMA key cannot be changed",
         error("reg:a:len=8K/reg:x:len=4K/loop:n=2/write:a:x:to=4K:far/inv:x/global:x:len=8K/end",
               "mem_mode=dma_mr,")),
        (3, "global key", error("global:a:len=64")),
    ):
        assert outcome[0] == rc and words in outcome[1], outcome
    # Through /proc nobody judges it.
    guest.run(f"echo loopback,addr={guest.addr('rxe')},probe=reg:a:len=1:foreign/inv:a"
              " > /proc/krping", check=True)


@one_kernel
def test_a_peer_is_a_target_only_if_it_opts_in(pair, provider):
    client, server = pair
    peer = f"{client.device(provider)} --peer {server.addr(provider)}"
    server.run("krpingctl serve --detach --port 7175 && krpingctl serve --detach --allow-probe",
               check=True)
    assert check(client, f"{peer} --port 7175", 3)["error"]["code"] == "EPERM"

    report = check(client, f"{peer} --global-key --only transfer/send/boundaries --only "
                           "'keys/invalidated/[bw]*' --only dma/global/low/write "
                           "--only protection/local-dma-key-as-rkey", 0)
    assert {"transfer/send/boundaries", "keys/invalidated/by-send",
            "keys/invalidated/write"} <= named(report, "pass")
    assert {"dma/global/low/write", "protection/local-dma-key-as-rkey"} <= named(report, "skip")
    server.run("krpingctl stop --all", check=True)


@one_kernel
def test_both_dma_keys_reach_past_4_gib(high_guest):
    report = check(high_guest, "rxe0 --global-key --only dma --only 'layout/memory-*'", 0)
    assert not named(report, "skip")
    assert set(report["devices"][0]["reach"].values()) == {"reaches below and above 4 GiB"}


@one_kernel
def test_probes_sync_their_memory(bus_guest):
    report = check(bus_guest, "rxe0 --only 'transfer/*/boundaries' --only transfer/inline", 0)
    assert len(named(report, "pass")) == 4
