// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Joins the module's netlink group, and prints the id of the first run that ends. */
#include <err.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>

#include "../../uapi/krping_netlink.h"

static int show(struct nl_msg *message, void *unused)
{
	struct nlattr *id = nlmsg_find_attr(nlmsg_hdr(message), GENL_HDRLEN, KRP_A_ID);

	printf("ended %u\n", nla_get_u32(id));
	return NL_STOP;
}

int main(void)
{
	struct nl_sock *sock = nl_socket_alloc();
	int ret;

	ret = genl_connect(sock) ?: genl_ctrl_resolve_grp(sock, KRP_GENL_NAME, KRP_GENL_GROUP);
	if (ret >= 0)
		ret = nl_socket_add_membership(sock, ret);
	if (ret)
		errx(1, "%s", nl_geterror(ret));
	puts("joined");
	fflush(stdout);
	nl_socket_disable_seq_check(sock);
	nl_socket_modify_cb(sock, NL_CB_VALID, NL_CB_CUSTOM, show, NULL);
	return nl_recvmsgs_default(sock) < 0;
}
