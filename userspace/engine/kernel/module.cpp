// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/kernel/module.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "error.hpp"
#include "host/process.hpp"
#include "host/sysfs.hpp"
#include "output/text.hpp"

namespace krping {
namespace {

const std::string kOrUser = ", or add --engine user, which needs no module";

struct LoadFailure {
  const char* words;  // of kmod's or busybox's modprobe, whose exit status is 1 for them all
  const char* code;
  const char* next;
};

constexpr const char* kSign = "sign it with a key that this kernel trusts (see mokutil)";

constexpr auto kLoadFailures = std::to_array<LoadFailure>({
    {"program modprobe is not found", "ENOENT", "install the package kmod"},
    {"not found", "ENOENT",
     "build and install it for this kernel with 'make && sudo make install'"},
    {"Key was rejected", "EKEYREJECTED", kSign},
    {"key not available", "EKEYREJECTED", kSign},
    {"not permitted", "EPERM",
     "load it as the host's root, and check lockdown and kernel.modules_disabled"},
    {"Cannot allocate memory", "ENOMEM", "free some memory"},
    {"", "ENOEXEC", "rebuild it against this kernel and the RDMA stack that it runs"},
});

Error load_error(const std::string& said) {
  const LoadFailure& failure = *std::ranges::find_if(kLoadFailures, [&](const LoadFailure& row) {
    return said.find(row.words) != std::string::npos;
  });
  return {ExitCode::cannot_run, failure.code,
          "cannot load the module rdma_krping: " + join(split(trim(said), '\n'), "; "),
          failure.next + kOrUser};
}

}  // namespace

bool module_loaded() { return exists("/sys/module/rdma_krping"); }

void load_module() {
  if (module_loaded()) return;
  if (geteuid() != 0)
    throw Error(ExitCode::cannot_run, "EPERM",
                "the module rdma_krping is not loaded, and only root can load and use it",
                "run this with sudo, or add --engine user, which needs neither");
  const Finished modprobe = run_system_program("modprobe", {"rdma_krping"});
  if (modprobe.status != 0) throw load_error(modprobe.output);
  if (!module_loaded())
    throw Error(
        ExitCode::cannot_run, "ENOENT", "modprobe succeeded but did not load rdma_krping",
        "look for an install rule in /etc/modprobe.d, and check that /sys is mounted" + kOrUser);
}

}  // namespace krping
