// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One transfer at a time. As in perftest, a WRITE or SEND is answered by one
 * like it and counts half the round trip, and a READ counts whole.
 */
#include "flow.h"
#include "runs.h"

static int time_one(struct krp_flow *flow)
{
	bool reads = flow->op == KRP_OP_READ;
	u64 began, ns;
	int ret = krp_flow_prepare(flow);

	if (ret)
		return ret;
	began = krp_now();
	ret = krp_flow_post(flow);
	if (!ret && reads)
		ret = krp_queue_wait(flow->end->data, flow->ticket[0]);
	else if (!ret)
		ret = krp_flow_await(flow, flow->taken >= flow->posted);
	ns = krp_now() - began;
	if (!ret && flow->posted > krp_spec_of(flow->end)->warmup)
		krp_histogram_add(&flow->end->result->latency, reads ? ns : ns / 2);
	return ret;
}

static int answer_one(struct krp_flow *flow)
{
	const struct krp_status *theirs = &flow->end->inbox.status;
	int ret;

	ret = krp_flow_prepare(flow) ?:
	      krp_flow_await(flow, flow->taken > flow->posted || theirs->last);
	return ret || theirs->last ? ret : krp_flow_post(flow);
}

static int exchange(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	int ret;

	krp_enter(end, "timing transfers");
	ret = krp_begin(end);
	if (krp_is_client(end)) {
		while (!ret && krp_more(end, flow->posted))
			ret = time_one(flow) ?: krp_flow_settle(flow);
	} else {
		while (!ret && flow->out.count && !end->inbox.status.last)
			ret = answer_one(flow);
	}
	return ret ?: krp_flow_finish(flow);
}

int krp_run_latency(struct krp_end *end)
{
	bool answered = krp_spec_of(end)->op != KRP_OP_READ, client = krp_is_client(end);
	struct krp_flow flow;
	int ret;

	ret = krp_flow_open(&flow, end, client || answered, !client || answered) ?: exchange(&flow);
	krp_flow_close(&flow);
	return ret;
}
