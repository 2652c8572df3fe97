// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The client keeps txdepth transfers in flight. With duplex, so does the server. */
#include "flow.h"
#include "runs.h"

static int stream(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	int ret;

	krp_enter(end, "streaming");
	ret = krp_begin(end);
	while (!ret && flow->out.count && krp_more(end, flow->posted))
		ret = krp_flow_prepare(flow) ?: krp_flow_post(flow) ?: krp_flow_settle(flow);
	return ret ?: krp_flow_finish(flow);
}

int krp_run_bandwidth(struct krp_end *end)
{
	bool duplex = krp_has(end, KRP_REQ_DUPLEX), client = krp_is_client(end);
	struct krp_flow flow;
	int ret;

	ret = krp_flow_open(&flow, end, client || duplex, !client || duplex) ?: stream(&flow);
	krp_flow_close(&flow);
	return ret;
}
