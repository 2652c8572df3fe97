/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * krp_faults stands between the kernel's RDMA users and rxe or siw, and makes those drivers
 * misbehave, or behave as hardware does. It is for test guests only, and cannot be unloaded.
 *
 * Faults see only the kernel's own RC queue pairs. In bus mode they see addresses under DMA
 * keys after translation, so to a fault those are always kernel addresses. A fault of the
 * responder acts where the request is posted, and so needs both ends on one device.
 *
 * No fault makes a device touch memory that is not the connection's or this module's own.
 */
#ifndef KF_FAULTS_H
#define KF_FAULTS_H

#include <linux/debugfs.h>
#include <rdma/ib_verbs.h>

#define KF_MAX_SGES	32
#define KF_MAX_VALUES	24
/* Turns a key into one that no region has. */
#define KF_SPOIL	0x5a5a5a00

/* Classes of requests and completions. lab/faults.py has the same list. */
enum kf_op {
	KF_WRITE = BIT(0),
	KF_READ = BIT(1),
	KF_SEND = BIT(2),
	KF_RECV = BIT(3),
	KF_OTHER = BIT(4),
	KF_FAILED = BIT(5),	/* any completion in error, whose opcode says nothing */
};

/* The calls that a fault can refuse. lab/faults.py has the same list. */
enum kf_verb {
	KF_ALLOC_PD,
	KF_GET_DMA_MR,
	KF_CREATE_CQ,
	KF_CREATE_SRQ,
	KF_CREATE_QP,
	KF_MODIFY_QP,
	KF_QUERY_PORT,
	KF_ALLOC_MR,
	KF_MAP_MR_SG,
	KF_POST_SEND,
	KF_POST_RECV,
	KF_POLL_CQ,
	KF_REQ_NOTIFY_CQ,
	KF_LISTEN,
	KF_CONNECT,
	KF_ACCEPT,
};

/*
 * Something to do when a request completes, even an unsignalled one. Queue pairs are taken to
 * be IB_SIGNAL_REQ_WR. @done owns the structure, and may change the completion.
 */
struct kf_sequel {
	void (*done)(struct kf_sequel *sequel, struct ib_wc *wc);
	/* private to verbs.c */
	struct list_head node;
	u64 wr_id;
	bool signalled;
};

/* A copy of one request on its way to the driver, for faults to change. */
struct kf_send {
	struct ib_qp *qp;
	enum kf_op op;
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
		struct ib_atomic_wr atomic;
		struct ib_ud_wr ud;
	};
	struct ib_sge sges[KF_MAX_SGES];
	struct kf_sequel *sequel;
	u32 invalidate_first;	/* a key to invalidate unseen, or 0 */
	int refuse;		/* an errno to return in place of posting it */
};

struct kf_recv {
	struct ib_pd *pd;
	struct ib_qp *qp;	/* NULL for a shared receive queue */
	struct ib_recv_wr wr;
	struct ib_sge sges[KF_MAX_SGES];
	int refuse;
};

/* A mapping that the driver has made. If a fault strikes, @pages are mapped in its place. */
struct kf_map {
	struct kf_region *region;
	struct scatterlist *pages;	/* an entry for each page of the region's page size */
	int count;			/* 0 if the list is not available */
	int nents;			/* that the caller gave */
	int mapped;			/* what the caller is told */
	unsigned int *offset;		/* likewise; may be NULL */
	bool changed;
};

/* A setting or a counter: a file in the fault's debugfs folder. */
struct kf_value {
	const char *name;
	u64 initial;
	u64 value;
};

/*
 * Hooks run only while the fault is on, one at a time under kf_lock, and must not sleep.
 * Switching a fault off resets all its values.
 */
struct kf_fault {
	const char *name;
	void (*post_send)(struct kf_fault *fault, struct kf_send *send);
	void (*post_recv)(struct kf_fault *fault, struct kf_recv *recv);
	/* Returns false to swallow the completion. */
	bool (*complete)(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op);
	void (*map)(struct kf_fault *fault, struct kf_map *map);
	/* These return 0, or an errno to fail with. The caller never sees a change to @cap. */
	int (*alloc_mr)(struct kf_fault *fault, struct ib_pd *pd, u32 pages);
	int (*create_qp)(struct kf_fault *fault, struct ib_qp *qp, struct ib_qp_cap *cap);
	int (*call)(struct kf_fault *fault, enum kf_verb verb);
	struct kf_value values[KF_MAX_VALUES];

	/* Common to all, and set through debugfs */
	bool on;
	struct list_head node;
	u64 ops;	/* the kf_op classes that reach the hooks */
	u64 nth;	/* the first chance taken, from 1 */
	u64 times;	/* how many are taken; 0 for all */
	u64 chances;
	u64 hits;
};

/* fault/NAME.c */
extern struct kf_fault kf_bad_rkey;
extern struct kf_fault kf_corrupt;
extern struct kf_fault kf_count;
extern struct kf_fault kf_lose_completions;
extern struct kf_fault kf_refuse;
extern struct kf_fault kf_sink_rights;
extern struct kf_fault kf_wrong_opcode;

/* fault/KIND.c: bugs for "krpingctl check" to find. Each list ends with a row without a name. */
extern struct kf_fault kf_address_bugs[];
extern struct kf_fault kf_error_bugs[];
extern struct kf_fault kf_key_bugs[];
extern struct kf_fault kf_layout_bugs[];
extern struct kf_fault kf_limit_bugs[];
extern struct kf_fault kf_protection_bugs[];
extern struct kf_fault kf_transfer_bugs[];

/* main.c */
extern spinlock_t kf_lock;	/* guards faults, regions and sequels; taken in any context */
extern struct list_head kf_active;	/* the faults that are on, in the order of the table */
bool kf_strikes(struct kf_fault *fault);

/* verbs.c */
struct ib_device_ops *kf_driver(const struct ib_device *device);
int kf_wrap(struct ib_device *device);

/* adapter/: the wrappers call these, which do nothing on a device without a profile */
struct kf_profile;
int kf_adapter_init(struct dentry *root);
const struct kf_profile *kf_profile_of(const struct ib_device *device);
int kf_adapter_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr);
int kf_adapter_modify_qp(struct ib_qp *qp, const struct ib_qp_attr *attr, int mask);
int kf_adapter_destroy_qp(struct ib_qp *qp, struct ib_udata *udata);
int kf_adapter_create_cq(struct ib_cq *cq, u32 entries);
int kf_adapter_create_srq(struct ib_srq *srq, const struct ib_srq_attr *attr);
int kf_adapter_dma_rights(struct ib_pd *pd, int access);
int kf_adapter_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 *pages);
bool kf_adapter_will_map(struct ib_mr *mr, unsigned int **offset);
void kf_adapter_mapped(struct kf_region *region);
int kf_adapter_send(struct kf_send *send);
void kf_adapter_review(struct kf_send *send);
int kf_adapter_unsend(struct kf_send *send, int err);
void kf_adapter_recv(struct kf_recv *recv);
bool kf_adapter_complete(struct ib_wc *wc, const struct ib_wc *before);
bool kf_adapter_flush(struct ib_cq *cq, struct ib_wc *wc);
int kf_adapter_arm(struct ib_cq *cq, enum ib_cq_notify_flags flags);

/* calls.c */
int kf_call(enum kf_verb verb);
void kf_wrap_calls(struct ib_device *device);

/* memory.c */
int kf_memory_init(void);
void kf_wrap_memory(struct ib_device *device);
void kf_map_lose(struct kf_map *map, int index);

/* copy.c */
u8 *kf_send_from_copy(struct kf_send *send);

/* region.c: what is known of each memory region made since the module was loaded */
struct kf_region {
	struct hlist_node node;
	struct ib_mr *mr;
	bool dma;		/* from get_dma_mr */
	int access;		/* as last registered */
	u32 key;		/* likewise */
	int ever_granted;
	u32 registrations;
	bool live;		/* registered, and no invalidation has been posted */
	u32 lingering;		/* a key that the driver was never told to invalidate, or 0 */
	u64 length;
	u64 first_page;		/* of the mapping before */
	u64 mapped_iova;	/* before its owner could change it */
	u32 mapped_pages;
	u32 asked_pages;	/* of alloc_mr */
	bool list_swapped;	/* since it was mapped */
	unsigned int skip;	/* bytes of @pieces before the region starts */
	int count;
	int capacity;
	/* Their DMA addresses are kernel addresses. As many again follow, for a kf_map. */
	struct scatterlist pieces[];
};

struct kf_region *kf_region_alloc(int capacity);
void kf_region_add(struct kf_region *region, struct ib_mr *mr);
void kf_region_remove(struct ib_mr *mr);
struct kf_region *kf_region_find(struct ib_device *device, u32 key);
void kf_region_record(struct kf_region *region, struct scatterlist *sgl, int nents, u64 shift);
void kf_region_follow(struct kf_send *send);
struct kf_region *kf_local_region(const struct kf_send *send, int sge);
struct kf_region *kf_remote_region(const struct kf_send *send);
bool kf_region_holds(const struct kf_region *region, u64 addr, u64 length);
bool kf_sources_are_live(const struct kf_send *send);
bool kf_is_dma_lkey(struct ib_pd *pd, u32 lkey);
bool kf_is_global_rkey(struct ib_device *device, u32 rkey);
bool kf_peer_may_write(struct ib_qp *qp, u32 lkey);
u64 kf_send_length(const struct kf_send *send);
u8 *kf_send_bytes(const struct kf_send *send, u64 offset, u64 *run);

/* bus.c */
void kf_bus_learn_class(struct ib_device *device);
int kf_bus_start(void);
u64 kf_bus_shift(struct ib_device *device);
void kf_bus_send(struct kf_send *send);
void kf_bus_recv(struct kf_recv *recv);

/* tripwire.c */
void kf_tripwire_init(struct dentry *root);

/* exercise/transfer.c */
void kf_exercise_init(struct dentry *root);

#endif
