// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Order, signalling, errors, teardown, and whether the advertised limits are true.
#include "check/cases/list.hpp"

namespace krping::check {
namespace {

void add_limits(List& list) {
  const auto make = [&](const char* what, krp_limit limit, std::uint64_t cap) {
    list.probe(
        fmt::format("limits/{}", what),
        fmt::format("make:what={}:n={}", what, list.most(limit, cap)),
        unless(list.device.limits[limit] != 0, "the device advertises no shared receive queues"));
  };
  make("cq", KRP_LIMIT_CQES, 32768);
  // irdma and bnxt_re then ask the page allocator for more than it has in one piece, and it warns.
  list.probe("limits/large-cq", fmt::format("make:what=cq:n={}", list.most(KRP_LIMIT_CQES, 65536)),
             list.needs_dangerous());
  make("qp", KRP_LIMIT_WRS, 32768);
  make("srq", KRP_LIMIT_SRQ_WRS, 32768);
  list.probe("limits/mrs", fmt::format("make:what=mrs:n={}", list.most(KRP_LIMIT_MRS, 2048) / 2),
             list.needs_kernel());

  const auto depth = std::min(list.most(KRP_LIMIT_WRS, 1024), list.most(KRP_LIMIT_CQES, 2048) / 2);
  list.probe("limits/full-queues",
             fmt::format("reg:a:len=32K/reg:x:len=32K/write:a:x:len=24:n={}/send:a:x:len=24:n={}",
                         std::max<std::uint64_t>(depth, 2) - 1, depth));
  list.probe("limits/reads-in-flight",
             fmt::format("reg:a:len=64K/reg:x:len=64K/read:a:x:len=200:n={}",
                         list.most(KRP_LIMIT_READS, 255) + 8));
}

}  // namespace

void add_queues(List& list) {
  const std::string both = "reg:a:len=64K/reg:x:len=64K/reg:y:len=64K/";
  list.probe("order/writes", both +
                                 "write:a:x+write:a:x:at=100:to=60K:len=64+write:a:x:at=7:len=3"
                                 "/write:a:x+read:a:x:at=8:to=63K:len=1K/send:a:x+send:a:y:len=5"
                                 "/write:a:x+send:a:x:at=1:to=63K:len=100");
  list.probe("order/fence", both +
                                "loop:n=3/read:a:x+write:a:y:fence/read:a:x+send:a:y:at=63K:fence"
                                "/read:a:x:len=32K+write:a:x:at=40K:to=31K:len=1K:fence/end");
  list.probe("order/fence-on-invalidate", both + "loop:n=4/read:a:x+inv:a:fence+reg:a+send:a:y/end",
             list.needs_kernel());
  // cxgb4 has a path of its own for exactly this chain, with which NVMe-oF answers a read.
  list.probe(
      "order/write-and-response",
      both + fmt::format("write:a:x:quiet+send:a:y:len=16/write:a:x:len=4K:sges={}+send:a:y:"
                         "len=16:at=9{}",
                         list.most(KRP_LIMIT_SEND_SGES, 4),
                         list.device.is_kernel() ? "/write:a:x:quiet+send:a:y:len=16:inv=x" : ""));
  list.probe("order/send-behind-read", both + "loop:n=24/read:a:x+send:a:y:len=0/end");
  list.probe("order/key-behind-read", both + "reg:b:len=4K/loop:n=24/read:a:x+inv:b+reg:b/end",
             list.needs_kernel());
  list.probe("signal/unsignalled",
             list.scattered("len=64K") +
                 "/loop:n=3/write:a:x:n=15:quiet/send:a:x:n=4:quiet/read:a:x:n=4:quiet"
                 "/write:a:x:len=9:quiet+send:a:x:to=64:len=9+write:a:x:to=4K:quiet/end");
  list.probe("signal/all",
             "setup:sigall/" + both + "write:a:x:len=64:n=4:quiet/send:a:x:len=8:quiet");
  list.probe("signal/solicited", both + "send:a:x:len=61:solicit/send:a:x:len=5003:solicit");
  add_limits(list);
}

void add_errors(List& list) {
  const std::string both = "reg:a:len=4K/reg:x:len=4K/reg:y:len=4K:rights=l/";
  list.probe("errors/status/local-key", both + "write:a:x:at=1:len=4K");
  list.probe("errors/status/invalidate", "reg:a:len=4K/reg:a", list.needs_kernel());
  list.probe("errors/status/receive-too-short", both + "send:a:x:len=2000:room=1999");
  list.probe("errors/status/unaligned-atomic", both + "add:a:x:to=4", list.needs_atomics());
  list.probe("errors/flush/remote",
             both +
                 "write:a:x:len=64:n=3+read:a:y:at=1K+"
                 "write:a:x:to=2K:len=64:n=3:fence+send:a:x:to=3K:len=64:n=3");
  list.probe("errors/flush/unsignalled",
             both + "write:a:x:len=64:n=3:quiet+write:a:y:quiet+write:a:x:to=2K:len=64:n=3:quiet");
  list.probe("errors/flush/local",
             both + "write:a:x:at=1:len=4K:quiet:lax+write:a:x:len=64:n=3+send:a:x:len=64:n=3");

  for (const std::string context : {"softirq", "workqueue", "unbound", "direct"}) {
    list.probe(
        "errors/drain/" + context,
        fmt::format("setup:poll={}/{}loop:n=3/send:a:x:n=40/end/recv:x:n=40/drain", context, both),
        context == "softirq" ? "" : list.needs_kernel());
  }
  list.probe("errors/drain/busy", "reg:a:len=256K/reg:x:len=256K/write:a:x:n=32+drain");
}

}  // namespace krping::check
