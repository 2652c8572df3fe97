// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* rxe learned about network namespaces in the change that added this operation. */
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>

static_assert(sizeof_field(struct rdma_link_ops, dellink));
