# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each fault does what it says, shown with transfers that krp_faults makes itself."""

import pytest

import lab
from lab.faults import FOLDER
from lab.guest import parse_result
from support.cases import one_kernel_if_short

OPS = ["write", "read", "send"]
LENGTH = 4 * 4096
keys = pytest.mark.parametrize("keys", ["", "dma"], ids=["fast_reg", "dma"])


def transfer(guest, provider, *words):
    guest.put(f"{FOLDER}/exercise", " ".join([guest.addr(provider), *filter(None, words)]).encode())
    report = parse_result(guest.read(f"{FOLDER}/exercise"))
    return {key: int(value) for key, value in report.items()}


def damage(report):
    assert (report["status"], report["source_bad"]) == (0, 0)
    return report["bad"], report["first_bad"]


INTACT = (0, -1)


@one_kernel_if_short
@keys
@pytest.mark.parametrize("op", OPS)
def test_bus_mode_shows_each_missing_sync(bus_guest, op, keys):
    assert damage(transfer(bus_guest, "rxe", op, keys)) == INTACT
    assert damage(transfer(bus_guest, "rxe", op, keys, "no_device_sync")) == (LENGTH, 0)
    assert damage(transfer(bus_guest, "rxe", op, keys, "no_cpu_sync")) == (LENGTH, 0)


def test_plain_devices_hide_a_missing_sync(guest, faults, provider):
    assert damage(transfer(guest, provider, "write", "no_device_sync", "no_cpu_sync")) == INTACT


@one_kernel_if_short
def test_bus_mode_maps_from_an_offset_and_stops_short(bus_guest):
    report = transfer(bus_guest, "rxe", "write", "partial")
    assert (report["length"], damage(report)) == (3 * 4096 - 100, INTACT)


@one_kernel_if_short
def test_bus_mode_takes_inline_data_from_the_cpu(bus_guest):
    assert damage(transfer(bus_guest, "rxe", "send", "dma", "inline", "no_device_sync")) == INTACT


@pytest.mark.one_kernel
@keys
def test_bus_mode_reaches_above_4_gib_without_bouncing(high_guest, keys):
    report = transfer(high_guest, "rxe", "read", keys, "no_cpu_sync")
    assert damage(report) == INTACT
    assert 4 << 30 <= report["dma"] < 8 << 30


@keys
@pytest.mark.parametrize("op", OPS)
def test_corrupt_changes_the_chosen_byte_on_the_way(guest, faults, provider, op, keys):
    faults.on("corrupt", op=op, offset=9000)
    assert damage(transfer(guest, provider, op, keys)) == (1, 9000)
    assert faults.hits("corrupt") == 1


@one_kernel_if_short
@pytest.mark.parametrize("op", OPS)
def test_corrupt_works_in_bus_mode(bus_guest, faults_in, op):
    faults_in(bus_guest).on("corrupt", offset=5000, period=3 * 4096 - 100)
    assert damage(transfer(bus_guest, "rxe", op, "partial")) == (1, 5000)
    assert damage(transfer(bus_guest, "rxe", op, "dma")) == (1, 5000)


@pytest.mark.one_kernel
def test_corrupt_counts_its_offset_across_requests(guest, faults):
    faults.on("corrupt", op="write", offset=LENGTH + 7)
    assert [damage(transfer(guest, "rxe", op)) for op in ("write", "read", "write", "write")] == [
        INTACT, INTACT, (1, 7), INTACT]


@pytest.mark.one_kernel
def test_corrupt_spares_short_sends_unless_told(guest, faults):
    faults.on("corrupt")
    assert damage(transfer(guest, "rxe", "send", "inline")) == INTACT
    faults.on("corrupt", min_len=17)
    assert damage(transfer(guest, "rxe", "send", "inline")) == (1, 0)


@pytest.mark.parametrize("op", ["write", "read"])
def test_bad_rkey_spoils_the_nth_request(guest, faults, provider, op):
    faults.on("bad_rkey", nth=2, times=1)
    reports = [transfer(guest, provider, op) for _ in range(3)]
    assert [(bool(report["status"]), report["bad"]) for report in reports] == [
        (False, 0), (True, LENGTH), (False, 0)]


def test_wrong_opcode_changes_only_error_completions(guest, faults, provider):
    faults.on("wrong_opcode", opcode=4, vendor_err=0x51)
    assert transfer(guest, provider, "read")["vendor_err"] == 0
    faults.on("bad_rkey")
    report = transfer(guest, provider, "read")
    assert (report["opcode"], report["vendor_err"]) == (4, 0x51)


def test_lost_completions_never_show(guest, faults, provider):
    faults.on("lose_completions", op="recv")
    with pytest.raises(lab.CommandFailed, match="timed out"):
        transfer(guest, provider, "send", "impatient")
    assert faults.hits("lose_completions") == 1
    faults.off()
    assert damage(transfer(guest, provider, "send")) == INTACT


def test_sink_rights_bind_only_iwarp(guest, faults):
    assert damage(transfer(guest, "siw", "read", "local_sink")) == INTACT
    faults.on("sink_rights")
    assert transfer(guest, "siw", "read", "local_sink")["status"] != 0
    assert damage(transfer(guest, "siw", "read")) == INTACT
    assert damage(transfer(guest, "siw", "read", "dma")) == INTACT
    assert damage(transfer(guest, "rxe", "read", "local_sink")) == INTACT


@pytest.mark.parametrize("words, expected", [
    (["read"], {"reg_mr": 2, "reg_remote_read": 1, "reg_remote_write": 1, "read_other_key": 1,
                "recv_other_key": 1}),
    (["write", "dma"], {"write_dma_lkey": 1, "global_rkey": 1, "recv_dma_lkey": 1}),
    (["send", "dma"], {"send_dma_lkey": 1, "recv_dma_lkey": 1}),
])
def test_count_tells_the_paths_apart(guest, faults, provider, words, expected):
    faults.on("count")
    transfer(guest, provider, *words)
    assert {name: count for name, count in faults.values("count").items() if count} == expected
