// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A peer that knows no protocol, and so can break ours in any way. It takes lines from the FIFO
 * that it is given, and prints what happens. N numbers a connection, and data is in hex.
 *
 *	N listen ADDR PORT		N listening, then N request DATA for each client
 *	N connect ADDR PORT DATA	N up DATA, or N refused DATA
 *	N accept DATA			N up; like reject, it answers the latest request
 *	N reject DATA
 *	N send DATA
 *	N write ADDR RKEY DATA
 *	N read ADDR RKEY LEN		N read DATA
 *	N deregister			N deregistered; its posted receives have lost their memory
 *	N close
 *
 * At any time: N message DATA, N failed (a request did) and N down.
 * tests/guest/faulty_peer.py is the other end.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINKS = 1024, DEPTH = 16, SLOT = 8192, POLL_MS = 5, RESOLVE_MS = 30000 };

struct link {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	char (*slot)[SLOT];	/* DEPTH to receive into, then DEPTH for the send queue */
	unsigned int posted;
	char hello[56];
	size_t hello_len;
};

static struct link links[LINKS];
static struct rdma_event_channel *channel;
static struct rdma_cm_id *request;

static void must(int failed, const char *what)
{
	if (failed)
		err(1, "%s", what);
}

static void tell(const struct link *link, const char *what, const void *data, size_t len)
{
	printf("%td %s ", link - links, what);
	for (const unsigned char *byte = data; len; len--, byte++) {
		putchar_unlocked("0123456789abcdef"[*byte >> 4]);
		putchar_unlocked("0123456789abcdef"[*byte & 15]);
	}
	putchar('\n');
	fflush(stdout);
}

static const char *word(void)
{
	return strtok(NULL, "\n ") ?: "";
}

static uint64_t number(void)
{
	return strtoull(word(), NULL, 0);
}

static size_t bytes(char *out, size_t room)
{
	size_t len = 0;

	for (const char *hex = word(); hex[0] && hex[1] && len < room; hex += 2)
		out[len++] = strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return len;
}

static struct sockaddr_in address(void)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(word()) };

	addr.sin_port = htons(number());
	return addr;
}

static void receive_into(struct link *link, char *slot)
{
	rdma_post_recv(link->id, slot, slot, SLOT, link->mr);
}

static void register_slots(struct link *link)
{
	link->mr = rdma_reg_write(link->id, link->slot, 2 * DEPTH * SLOT);
	must(!link->mr, "register");
}

static struct rdma_conn_param make_queues(struct link *link)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { DEPTH, DEPTH, 1, 1 } };

	must(rdma_create_qp(link->id, NULL, &attr), "create a queue pair");
	link->slot = malloc(2 * DEPTH * SLOT);
	register_slots(link);
	for (int i = 0; i < DEPTH; i++)
		receive_into(link, link->slot[i]);
	return (struct rdma_conn_param){
		.private_data = link->hello,
		.private_data_len = link->hello_len,
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
}

static void post(struct link *link, enum ibv_wr_opcode opcode)
{
	char *slot = link->slot[DEPTH + link->posted++ % DEPTH];
	struct ibv_sge sge = { .addr = (uintptr_t)slot, .lkey = link->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = sge.addr,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
	};

	if (opcode != IBV_WR_SEND) {
		wr.wr.rdma.remote_addr = number();
		wr.wr.rdma.rkey = number();
	}
	memset(slot, 0xee, SLOT);
	sge.length = opcode == IBV_WR_RDMA_READ ? number() : bytes(slot, SLOT);
	if (ibv_post_send(link->id->qp, &wr, &bad))
		tell(link, "failed", NULL, 0);
}

static void close_link(struct link *link)
{
	if (link->mr) {
		rdma_disconnect(link->id);
		rdma_destroy_qp(link->id);
		rdma_dereg_mr(link->mr);
		free(link->slot);
	}
	if (link->id)
		rdma_destroy_id(link->id);
	*link = (struct link){};
}

static void obey(char *line)
{
	struct link *link = &links[strtoul(strtok(line, " "), NULL, 10) % LINKS];
	const char *command = word();
	struct rdma_conn_param param;
	struct sockaddr_in addr;

	if (!strcmp(command, "listen")) {
		addr = address();
		must(rdma_create_id(channel, &link->id, link, RDMA_PS_TCP) ||
		     rdma_bind_addr(link->id, (void *)&addr) || rdma_listen(link->id, 8), command);
		tell(link, "listening", NULL, 0);
	} else if (!strcmp(command, "connect")) {
		addr = address();
		link->hello_len = bytes(link->hello, sizeof(link->hello));
		must(rdma_create_id(channel, &link->id, link, RDMA_PS_TCP) ||
		     rdma_resolve_addr(link->id, NULL, (void *)&addr, RESOLVE_MS), command);
	} else if (!strcmp(command, "accept")) {
		link->id = request;
		link->id->context = link;
		link->hello_len = bytes(link->hello, sizeof(link->hello));
		param = make_queues(link);
		must(rdma_accept(link->id, &param), command);
	} else if (!strcmp(command, "reject")) {
		link->id = request;
		link->hello_len = bytes(link->hello, sizeof(link->hello));
		must(rdma_reject(link->id, link->hello, link->hello_len), command);
		close_link(link);
	} else if (!strcmp(command, "send")) {
		post(link, IBV_WR_SEND);
	} else if (!strcmp(command, "write")) {
		post(link, IBV_WR_RDMA_WRITE);
	} else if (!strcmp(command, "read")) {
		post(link, IBV_WR_RDMA_READ);
	} else if (!strcmp(command, "deregister")) {
		must(rdma_dereg_mr(link->mr), command);
		register_slots(link);
		tell(link, "deregistered", NULL, 0);
	} else if (!strcmp(command, "close")) {
		close_link(link);
	} else {
		errx(1, "no command '%s'", command);
	}
}

static void take_completions(struct link *link, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) > 0) {
		char *slot = (char *)(uintptr_t)wc.wr_id;

		if (wc.status) {
			if (cq == link->id->send_cq)
				tell(link, "failed", NULL, 0);
		} else if (wc.opcode == IBV_WC_RDMA_READ) {
			tell(link, "read", slot, wc.byte_len);
		} else if (wc.opcode == IBV_WC_RECV) {
			tell(link, "message", slot, wc.byte_len);
			receive_into(link, slot);
		}
	}
}

static void take_all_completions(void)
{
	for (struct link *link = links; link < links + LINKS; link++) {
		if (!link->mr)
			continue;
		take_completions(link, link->id->recv_cq);
		take_completions(link, link->id->send_cq);
	}
}

static void take_event(struct rdma_cm_event *event)
{
	const struct rdma_conn_param *theirs = &event->param.conn;
	struct link *link = event->id->context;
	struct rdma_conn_param param;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		must(rdma_resolve_route(link->id, RESOLVE_MS), "resolve the route");
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		param = make_queues(link);
		must(rdma_connect(link->id, &param), "connect");
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		request = event->id;
		tell(link, "request", theirs->private_data, theirs->private_data_len);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		tell(link, "up", theirs->private_data, theirs->private_data_len);
		break;
	case RDMA_CM_EVENT_REJECTED:
		tell(link, "refused", theirs->private_data, theirs->private_data_len);
		break;
	default:
		/* What came before the end is told before it. */
		take_all_completions();
		tell(link, "down", NULL, 0);
	}
}

int main(int argc, char **argv)
{
	static char line[2 * SLOT + 100];
	struct rdma_cm_event *event;
	FILE *commands;

	/* Open for writing too, so that it does not end with each writer. */
	commands = argc == 2 ? fdopen(open(argv[1], O_RDWR | O_NONBLOCK), "r") : NULL;
	must(!commands, "usage: peer FIFO");
	channel = rdma_create_event_channel();
	must(!channel || fcntl(channel->fd, F_SETFL, O_NONBLOCK), "open the connection manager");
	tell(links, "ready", NULL, 0);

	for (;;) {
		struct pollfd fds[] = { { fileno(commands), POLLIN }, { channel->fd, POLLIN } };

		poll(fds, 2, POLL_MS);
		for (clearerr(commands); fds[0].revents && fgets(line, sizeof(line), commands);)
			obey(line);
		if (fds[1].revents && !rdma_get_cm_event(channel, &event)) {
			take_event(event);
			rdma_ack_cm_event(event);
		}
		take_all_completions();
	}
}
