// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * impatient OPTIONS TIMES: starts a run so many times, and asks after each without a
 * pause. Prints how many of the first replies to say "finished" had a histogram.
 */
#include <err.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <stdbool.h>

#include "../../uapi/krping_netlink.h"

static struct nl_sock *sock;
static int family;
static struct {
	unsigned int id;
	bool finished, histogram;
} run;

static int note(struct nl_msg *message, void *unused)
{
	struct nlattr *state = nlmsg_find_attr(nlmsg_hdr(message), GENL_HDRLEN, KRP_A_STATE);

	if (!state)
		return NL_SKIP;
	run.id = nla_get_u32(nlmsg_find_attr(nlmsg_hdr(message), GENL_HDRLEN, KRP_A_ID));
	run.finished = nla_get_u32(state) == KRP_STATE_FINISHED;
	run.histogram = nlmsg_find_attr(nlmsg_hdr(message), GENL_HDRLEN, KRP_A_HISTOGRAM);
	return NL_OK;
}

static void ask(int command, int attribute, const void *value, int size)
{
	struct nl_msg *message = nlmsg_alloc();
	int ret;

	genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, family, 0, 0, command, KRP_GENL_VERSION);
	ret = nla_put(message, attribute, size, value) ?: nl_send_auto(sock, message);
	nlmsg_free(message);
	for (run.id = 0; ret >= 0 && !run.id;)
		ret = nl_recvmsgs_default(sock);
	if (ret < 0)
		errx(1, "%s", nl_geterror(ret));
}

int main(int argc, char **argv)
{
	int whole = 0;

	sock = nl_socket_alloc();
	family = genl_connect(sock) ?: genl_ctrl_resolve(sock, KRP_GENL_NAME);
	if (family < 0)
		errx(1, "%s", nl_geterror(family));
	nl_socket_disable_seq_check(sock);
	nl_socket_disable_auto_ack(sock);
	nl_socket_modify_cb(sock, NL_CB_VALID, NL_CB_CUSTOM, note, NULL);
	for (int times = atoi(argv[2]); times; times--) {
		ask(KRP_CMD_START, KRP_A_OPTIONS, argv[1], strlen(argv[1]) + 1);
		while (!run.finished)
			ask(KRP_CMD_GET, KRP_A_ID, &run.id, sizeof(run.id));
		whole += run.histogram;
	}
	printf("%d\n", whole);
	return 0;
}
