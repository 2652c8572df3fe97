/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Adapter profiles make rxe or siw advertise, refuse and report as a hardware driver does.
 * They act on the kernel's own RC queue pairs, and need both ends of a connection in one guest.
 */
#ifndef KF_ADAPTER_H
#define KF_ADAPTER_H

#include "faults.h"

/* profiles.c names the driver function that shows each habit. */
enum kf_habit {
	/* What the device lacks */
	KF_NO_KERNEL_RC = BIT(0),
	KF_NO_FAST_REG = BIT(1),
	KF_NO_GLOBAL_RKEY = BIT(2),
	KF_NO_ATOMICS = BIT(3),
	KF_NO_SRQ = BIT(4),
	KF_NO_KERNEL_SRQ = BIT(5),		/* though it advertises one */
	KF_NO_EMPTY_QUEUE = BIT(6),
	KF_NO_INLINE = BIT(7),			/* it grants none, and ignores the flag */

	/* Posting */
	KF_REFUSES_ATOMICS = BIT(8),		/* though it advertises them */
	KF_WARNS_ON_LOCAL_INV = BIT(9),
	KF_SENDS_INLINE_EMPTY = BIT(10),
	KF_SKIPS_EMPTY_SGES = BIT(11),
	KF_NO_FENCE_ON_KEYS = BIT(12),
	KF_FENCES_ONLY_SENDS = BIT(13),		/* and LOCAL_INV */
	KF_CHECKS_KEYS_AT_POST = BIT(14),

	/* Regions */
	KF_REFUSES_ATOMIC_RIGHT = BIT(15),
	KF_KEEPS_ATOMIC_RIGHT = BIT(16),
	KF_DROPS_ATOMIC_RIGHT = BIT(17),
	KF_ALWAYS_LOCAL_WRITE = BIT(18),
	KF_INVALIDATES_BY_INDEX = BIT(19),
	KF_REGISTERS_VALID_MR = BIT(20),
	KF_LOCAL_IOVA_FROM_MAP = BIT(21),
	KF_DMA_LKEY_IS_RKEY = BIT(22),		/* and so is key 0 */
	KF_IGNORES_SG_OFFSET = BIT(23),
	KF_OVERRUNS_PAGE_ARRAY = BIT(24),

	/* Completions */
	KF_MISSED_EVENT_UNARMED = BIT(25),
	KF_NO_SEND_BYTE_LEN = BIT(26),
	KF_STALE_ERROR_FIELDS = BIT(27),
	KF_BLAMES_OLDEST = BIT(28),
	KF_LOSES_SOLICITED = BIT(29),
	KF_TERMINATES = BIT(30),		/* and refuses the error state meanwhile */
	KF_LOGS_ERRORS = BIT(31),
};

/* Why a request must fail at its own device. */
enum kf_flaw {
	KF_FLAWLESS,
	KF_BAD_KEY,		/* or a right that the key lacks */
	KF_BAD_PD,
	KF_BAD_BOUNDS,
	KF_BAD_KEY_OP,		/* REG_MR or LOCAL_INV */
	KF_BAD_RECV_KEY,
	KF_NUM_FLAWS,
};

/* A limit of 0, or one above the base driver's, leaves the base's. An errno of 0 is EINVAL. */
struct kf_profile {
	const char *name;
	const char *driver;	/* the name of its module */
	bool iwarp;		/* its base is siw, and not rxe */
	u32 habits;

	u32 send_sges;
	u32 recv_sges;
	u32 read_sges;
	u32 wrs;
	u32 cqes;
	u32 reads_issued;
	u32 reads_served;
	u32 inline_bytes;
	u32 mr_pages;
	u64 page_sizes;
	u32 sgl_rd;		/* max_sgl_rd, above which rdma_rw registers a READ's sink */

	u32 sq_bytes;		/* the most for a send queue whose WQEs grow with their SGEs */
	u32 cq_warns_from;	/* entries */
	u32 mr_pages_multiple;	/* an MR's capacity is rounded up to this */
	u32 sg_offset_multiple;	/* with any other offset, nothing is mapped */
	u32 swaps_list_above;	/* pages; REG_MR then byte-swaps the page list in place */

	int depth_errno;	/* of create_qp */
	int opcode_errno;	/* of post_send */
	int sges_errno;		/* likewise */
	int mr_type_errno;	/* of alloc_mr */
	enum ib_wc_status status[KF_NUM_FLAWS];	/* 0 leaves the base's */
};

struct kf_posted {
	u64 wr_id;
	bool signalled;
	enum kf_flaw flaw;
};

/* A queue pair that was made under a profile. kf_lock guards it. */
struct kf_queue {
	struct list_head node;
	const struct kf_profile *profile;
	struct ib_qp *qp;
	void (*event_handler)(struct ib_event *event, void *context);
	struct ib_qp_cap cap;	/* as its owner was told */
	bool signals_all;
	u32 peer_qp_num;

	bool send_failed;	/* a send queue request has completed in error */
	bool terminating;
	bool unarmed;		/* the latest request for a notification did not arm its CQ */

	/* As on hardware, a request keeps its slot until its completion or a later is polled. */
	u64 head;
	u64 tail;
	u64 flush_to;		/* requests before this are owed a flushed completion */
	struct kf_posted posted[];
};

static inline struct kf_posted *kf_slot(struct kf_queue *queue, u64 index)
{
	return &queue->posted[index % queue->cap.max_send_wr];
}

static inline int kf_errno(int given)
{
	return given ? -given : -EINVAL;
}

/* profiles.c. The list ends with a row without a name. */
extern const struct kf_profile kf_profiles[];

/* device.c */
extern struct kf_adapter_counts {
	u64 left_unarmed;	/* queue pairs destroyed while their CQ was @unarmed */
	u64 error_state_refused;
	u64 queues_refused;	/* for their size in bytes */
} kf_adapter_counts;

/* queue.c. Callers hold kf_lock. */
extern struct list_head kf_queues;
struct kf_queue *kf_queue_of(const struct ib_qp *qp);

/* completion.c */
void kf_adapter_expect_solicited(u64 length);

#endif
