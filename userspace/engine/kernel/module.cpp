// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/kernel/module.hpp"

#include <unistd.h>

#include "error.hpp"
#include "host/process.hpp"
#include "output/text.hpp"

namespace krping {
namespace {

const std::string kOrUser = ", or add --engine user, which needs no module";

// modprobe's exit status is 1 whatever went wrong.
Error load_error(const std::string& said) {
  const auto says = [&](const char* words) { return said.find(words) != std::string::npos; };
  std::string code = "ENOENT";
  std::string next = "build and install it for this kernel with 'make && sudo make install'";
  if (says("Key was rejected") || says("key not available")) {
    code = "EKEYREJECTED";
    next = "sign it with a key that this kernel trusts (see mokutil)";
  } else if (says("not permitted")) {
    code = "EPERM";
    next = "load it as the host's root, and check lockdown and kernel.modules_disabled";
  } else if (!says("not found")) {
    code = "ENOEXEC";
    next = "rebuild it against this kernel and the RDMA stack that it runs";
  }
  return {ExitCode::cannot_run, code,
          "cannot load the module rdma_krping: " + join(split(trim(said), '\n'), "; "),
          next + kOrUser};
}

}  // namespace

bool module_loaded() { return access("/sys/module/rdma_krping", F_OK) == 0; }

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
