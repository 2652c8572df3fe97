// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* In LD_PRELOAD, prints what mlx5's provider would find in its environment for each queue pair. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	typeof(&rdma_create_qp) real = dlsym(RTLD_NEXT, "rdma_create_qp");

	fprintf(stderr, "scatter=%s\n", getenv("MLX5_SCATTER_TO_CQE") ?: "1");
	return real(id, pd, attr);
}
