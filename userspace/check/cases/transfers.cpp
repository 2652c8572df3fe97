// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Each operation, by size, alignment and shape.
#include "check/cases/list.hpp"

namespace krping::check {
namespace {

void add_sizes(List& list, const std::string& op) {
  const std::string name = "transfer/" + op;
  list.probe(name + "/small",
             fmt::format("reg:a:len=16K/reg:x:len=16K/{0}:a:x:len=64/"
                         "{0}:a:x:len=1:n=132:grow=1:gap=3:to=5/{0}:a:x:len=1:n=33:grow=1:gap=8",
                         op));

  // One byte less, then exactly that many from an aligned address, then one more.
  std::string steps = list.scattered("len=200K");
  for (const int bytes : {256, 512, 1024, 2048, 3072, 4096, 8192, 16384, 32768, 65536})
    steps += fmt::format("/{}:a:x:len={}:n=3:grow=1:gap=1", op, bytes - 1);
  list.probe(name + "/boundaries", steps);

  list.probe(name + "/page-edges",
             list.scattered("len=80K") +
                 fmt::format("/{0}:a:x:len=64:at=4024:to=4000:n=18:gap=4036"
                             "/{0}:a:x:len=2:at=4094:to=4093:n=4:gap=4095"
                             "/{0}:a:x:len=4K:at=1:to=4095/{0}:a:x:len=12345:at=4095:to=2049",
                             op));
}

void add_sges(List& list, const std::string& op) {
  const auto most = list.most(op == "read" ? KRP_LIMIT_READ_SGES : KRP_LIMIT_SEND_SGES, 64);
  std::string steps = "reg:a:len=40K/reg:b:len=40K/reg:x:len=40K";
  std::uint64_t last = 1;
  for (const std::uint64_t sges : {2UL, 3UL, 4UL, 5UL, most / 2 + 1, most - 1, most}) {
    if (sges <= last || sges > most) continue;
    steps += fmt::format("/{}:a:x:sges={}:back:len=203:n=2:grow=9000", op, last = sges);
  }
  steps += fmt::format("/{0}:a:x:sges={1}:and=b:at=3/{0}:a:x:sges={1}:back:len={1}", op, most);
  list.probe("transfer/" + op + "/sges", steps, unless(most > 1, "the device takes one SGE there"));
}

void add_shapes(List& list) {
  const auto sges = list.most(KRP_LIMIT_SEND_SGES, 4);
  const auto receive = list.most(KRP_LIMIT_RECV_SGES, 64);
  const std::string plain = "reg:a:len=16K/reg:x:len=16K";
  list.probe("transfer/sges-of-scattered-pages",
             list.scattered("len=32K") + "/write:a:x:sges=2:back/send:a:x:sges=2:back",
             unless(sges > 1, "the device takes one SGE"));
  list.probe("transfer/receive-sges",
             plain + fmt::format("/send:a:x:rsges=2/send:a:x:rsges={0}:len=333/send:a:x:rsges={0}:"
                                 "len=9001/send:a:x:rsges={0}:len=5000:room=16K",
                                 receive),
             unless(receive > 1, "the device takes one SGE"));
  list.probe("transfer/longer-receive",
             plain + "/send:a:x:len=1:room=4K/send:a:x:len=1025:room=16K/send:a:x:len=0:room=64");
  list.probe("transfer/empty", plain + "/write:a:x:len=0/read:a:x:len=0/send:a:x:len=0");
  list.probe("transfer/no-sges", plain + "/write:a:x:len=0:sges=0/send:a:x:len=0:sges=0:rsges=0");
  list.probe("transfer/empty-sges",
             plain + fmt::format("/write:a:x:len=1:sges={0}/send:a:x:len=1:sges={0}:back", sges),
             list.needs_dangerous());

  const auto most = list.most(KRP_LIMIT_INLINE, KRP_PROBE_INLINE_MAX);
  std::string steps = fmt::format("setup:inlines={}/{}", most, plain);
  for (const char* op : {"write", "send"}) {
    steps += fmt::format(
        "/{0}:a:x:inline:len=1:grow=1:gap=3:n={1}/{0}:a:x:inline:len={2}:n=2:"
        "grow=1:gap=1/{0}:a:x:inline:len={3}:sges={4}:back",
        op, std::min<std::uint64_t>(most, 70), std::max<std::uint64_t>(most - 1, 1), most, sges);
  }
  list.probe("transfer/inline", steps, unless(most > 1, "the device sends nothing inline"));
  // Most iWARP adapters that have immediate data have it only for a WRITE.
  for (const auto& [name, op] : {std::pair{"immediate", "send"}, {"immediate-write", "write"}}) {
    list.probe(std::string("transfer/") + name,
               plain + fmt::format("/{0}:a:x:imm:len=100/{0}:a:x:imm/{0}:a:x:imm:len=0"
                                   "/send:a:x:len=8",
                                   op),
               list.needs_immediate());
  }
}

void add_atomics(List& list) {
  // Atomics that never work are reported here, and left out of every other case.
  const std::string why_not = list.device.atomics_fail ? "" : list.needs_atomics();
  list.probe("transfer/fetch-and-add",
             list.scattered("len=12K") +
                 "/add:a:x:n=16/add:a:x:value=0xffffffff:to=4088:n=4/add:a:x:value=0:at=8:to=8200"
                 "/add:a:x:value=0xffffffffffffffff:n=4/add:a:x:value=0x8123456700000000:at=4096"
                 "/add:a:x+add:a:x:at=8+add:a:x:at=16",
             why_not);
  list.probe("transfer/compare-and-swap",
             list.scattered("len=12K") +
                 "/cas:a:x:value=0x0123456789abcdef:n=4:to=4080/cas:a:x:miss=1"
                 "/cas:a:x:miss=0x100000000/cas:a:x:miss=0x8000000000000000:to=8200"
                 "/cas:a:x:value=0+cas:a:x:at=8:value=7",
             why_not);
}

void add_streams(List& list) {
  list.probe("transfer/stream/bytes",
             list.scattered("len=256K") + "/loop:n=6/write:a:x:n=4/read:a:x:n=4/send:a:x:n=4/end");
  list.probe("transfer/stream/requests",
             "reg:a:len=8K/reg:x:len=8K/loop:n=9/write:a:x:n=64/read:a:x:n=32/send:a:x:n=32/end");
}

}  // namespace

void add_transfers(List& list) {
  for (const char* op : kOps) add_sizes(list, op);
  for (const char* op : kOps) add_sges(list, op);
  add_shapes(list);
  add_atomics(list);
  add_streams(list);
}

}  // namespace krping::check
