// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "status.h"

#define NEXT_DRIVER	"look for the driver's own lines in the kernel log, and report them with this one"
#define NEXT_MODE	"repeat with another mem_mode; if that passes, report this line to the driver's maintainers"
#define NEXT_PEER	"repeat with another peer_mem_mode, and read the peer's kernel log"
#define FOR_RD		"this status is not meant for a connected queue pair, so the driver is at fault"

static const struct krp_status_info statuses[] = {
	{ "success", "", "" },
	{ "local length error",
	  "likely the message is larger than its receive or than the port allows",
	  "try a smaller size=", "give both ends the same size" },
	{ "local QP operation error",
	  "likely the device does not support this request, or refused its key", NEXT_MODE },
	{ "local EE context operation error", FOR_RD, NEXT_DRIVER },
	{ "local protection error",
	  "likely the local key does not cover this address, lacks a right, or is not valid",
	  NEXT_MODE },
	{ "work request flushed",
	  "the queue pair had already failed: the peer refused an access, or the driver hid a local fault",
	  "read both ends' kernel logs, and repeat with another mem_mode and peer_mem_mode" },
	{ "memory bind error",
	  "likely the device refused the region's state, key, page list or rights", NEXT_MODE },
	{ "bad response",
	  "likely the peer answered with the wrong packet, or the fabric damaged it",
	  "compare both ends' MTU and firmware, and check the ports' counters" },
	{ "local access error",
	  "likely the peer wrote to memory that its key does not allow", NEXT_MODE },
	{ "remote invalid request",
	  "likely the peer's receive is too small, it serves fewer READs at once, or it cannot invalidate this key",
	  NEXT_PEER, "give both ends the same size, and leave out server_inv" },
	{ "remote access error",
	  "likely the peer's key is stale, lacks the right, or does not cover this range",
	  NEXT_PEER },
	{ "remote operation error",
	  "likely the peer's device could not reach its own memory", NEXT_PEER },
	{ "transport retries exceeded",
	  "the peer stopped answering: it is down, the link is down, or packets of this size are dropped",
	  "check that the peer is up, and that both ends and the switches agree on the MTU" },
	{ "receiver-not-ready retries exceeded",
	  "the peer had no receive posted", "check that the peer's program is still running" },
	{ "local RDD violation", FOR_RD, NEXT_DRIVER },
	{ "remote invalid RD request", FOR_RD, NEXT_DRIVER },
	{ "remote abort", "the peer's device gave up the operation", NEXT_PEER },
	{ "invalid EE context number", FOR_RD, NEXT_DRIVER },
	{ "invalid EE context state", FOR_RD, NEXT_DRIVER },
	{ "fatal error", "the device has failed", NEXT_DRIVER },
	{ "response timeout", "the peer did not answer in time", "check the peer and the link" },
	{ "general error", "the driver gives no reason but its vendor code", NEXT_DRIVER },
};

const struct krp_status_info *krp_status_info(unsigned int status)
{
	static const struct krp_status_info unknown = {
		"an unknown status", "verbs define no such status", NEXT_DRIVER
	};

	return status < ARRAY_SIZE(statuses) ? &statuses[status] : &unknown;
}

const char *krp_event_name(unsigned int event)
{
	static const char * const names[] = {
		"a completion queue overrun", "a fatal queue pair error",
		"an invalid request error", "an access error",
	};

	return event < ARRAY_SIZE(names) ? names[event] : "an unexpected event";
}
