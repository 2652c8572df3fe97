// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/delay.h>
#include <linux/inet.h>

#include "loop.h"

#define TIMEOUT_MS 20000

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct kf_loop *loop = id->context;

	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		if (loop->passive)
			return -EBUSY;
		loop->passive = id;
		fallthrough;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_ESTABLISHED:
		complete(&loop->event);
		break;
	default:
		break;
	}
	return 0;
}

/* Waits for the event that a call brings about, unless it returned an error. */
static int await(struct kf_loop *loop, int ret)
{
	if (!ret && !wait_for_completion_timeout(&loop->event, msecs_to_jiffies(TIMEOUT_MS)))
		return -ETIMEDOUT;
	return ret;
}

static int create_id(struct kf_loop *loop, struct rdma_cm_id **id)
{
	struct rdma_cm_id *new = rdma_create_id(&init_net, on_event, loop, RDMA_PS_TCP, IB_QPT_RC);

	if (IS_ERR(new))
		return PTR_ERR(new);
	*id = new;
	return 0;
}

static int find_route(struct kf_loop *loop, const char *ipv4)
{
	struct sockaddr_storage addr = {};
	int ret;

	ret = inet_pton_with_scope(&init_net, AF_INET, ipv4, NULL, &addr) ?:
	      create_id(loop, &loop->listener) ?:
	      rdma_bind_addr(loop->listener, (struct sockaddr *)&addr) ?:
	      rdma_listen(loop->listener, 1);
	if (ret)
		return ret;

	addr = loop->listener->route.addr.src_addr;	/* now with a port */
	return create_id(loop, &loop->active) ?:
	       await(loop, rdma_resolve_addr(loop->active, NULL, (struct sockaddr *)&addr,
					     TIMEOUT_MS)) ?:
	       await(loop, rdma_resolve_route(loop->active, TIMEOUT_MS));
}

static int create_qp(struct kf_loop *loop, struct rdma_cm_id *id)
{
	struct ib_qp_init_attr attr = {
		.send_cq = loop->cq,
		.recv_cq = loop->cq,
		.cap = { .max_send_wr = 8, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1,
			 .max_inline_data = 64 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};

	return rdma_create_qp(id, loop->pd, &attr);
}

static int connect_ends(struct kf_loop *loop)
{
	struct rdma_conn_param param = { .responder_resources = 1, .initiator_depth = 1,
					 .retry_count = 7 };
	int ret;

	ret = create_qp(loop, loop->active) ?:
	      await(loop, rdma_connect(loop->active, &param)) ?:
	      create_qp(loop, loop->passive);
	if (ret)
		return ret;

	rdma_lock_handler(loop->passive);
	ret = rdma_accept(loop->passive, &param);
	rdma_unlock_handler(loop->passive);
	return await(loop, await(loop, ret));	/* each end is established */
}

int kf_loop_open(struct kf_loop *loop, const char *ipv4, unsigned int pd_flags)
{
	struct ib_pd *pd;
	struct ib_cq *cq;
	int ret;

	init_completion(&loop->event);
	ret = find_route(loop, ipv4);
	if (ret)
		return ret;

	pd = ib_alloc_pd(loop->active->device, pd_flags);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	loop->pd = pd;
	cq = ib_alloc_cq(pd->device, NULL, 32, 0, IB_POLL_DIRECT);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	loop->cq = cq;
	return connect_ends(loop);
}

int kf_loop_poll(struct kf_loop *loop, struct ib_wc *wc, unsigned int timeout_ms)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(timeout_ms);

	while (ib_poll_cq(loop->cq, 1, wc) < 1) {
		if (time_after(jiffies, deadline))
			return -ETIMEDOUT;
		usleep_range(1000, 2000);
	}
	return 0;
}

static void end_qp(struct rdma_cm_id *id)
{
	if (id && id->qp) {
		rdma_disconnect(id);
		rdma_destroy_qp(id);
	}
}

void kf_loop_disconnect(struct kf_loop *loop)
{
	end_qp(loop->active);
	end_qp(loop->passive);
}

void kf_loop_close(struct kf_loop *loop)
{
	kf_loop_disconnect(loop);
	if (loop->cq)
		ib_free_cq(loop->cq);
	if (loop->pd)
		ib_dealloc_pd(loop->pd);
	if (loop->listener)
		rdma_destroy_id(loop->listener);
	if (loop->passive)
		rdma_destroy_id(loop->passive);
	if (loop->active)
		rdma_destroy_id(loop->active);
}
