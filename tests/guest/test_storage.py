# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The kernel's own NVMe-oF and NFS/RDMA work in the lab, and the lab sees it when they do not.

That `check` answers yes for both on these devices is in test_check.py.
"""

import pytest

from lab.storage import NFS, NVME, PASSED, Storage, serve
from support.cases import one_kernel_if_short

each_driver = pytest.mark.parametrize("driver", (NVME, NFS), ids=("nvme", "nfs"))


@one_kernel_if_short
@each_driver
def test_real_storage_passes(storage_guest, driver, provider):
    assert Storage(storage_guest).judge(driver, provider) == PASSED


@pytest.mark.one_kernel
@each_driver
@pytest.mark.parametrize("op", ("write", "read"))
def test_one_wrong_byte_is_corruption(storage_guest, faults_in, driver, op):
    serve(storage_guest, driver.serve)
    faults_in(storage_guest).on("corrupt", op=op, offset=500_000)
    assert Storage(storage_guest).judge(driver, "rxe").verdict == "corrupted"


@pytest.mark.one_kernel
@each_driver
def test_an_error_that_a_new_connection_would_hide_is_a_failure(storage_guest, faults_in, driver):
    serve(storage_guest, driver.serve)
    faults_in(storage_guest).on("bad_rkey", op="write", nth=30, times=1)
    assert Storage(storage_guest).judge(driver, "rxe").verdict == "failed"
