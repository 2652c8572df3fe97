// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How a host or an interface that has no RDMA device can get one.
#include <fmt/format.h>

#include <algorithm>

#include "doctor/rules.hpp"
#include "doctor/shell.hpp"

namespace krping::doctor {
namespace {

// A vendor's stack puts empty modules in place of some of the drivers that it lacks, and the
// kernel's own drivers do not load on its ib_core.
bool has_driver(const Facts& facts, const std::string& module) {
  const auto found = facts.modules.files.find(module);
  if (found == facts.modules.files.end()) return false;
  return !has_vendor_stack(facts) || (is_add_on(found->second) && found->second.needs_ib_core);
}

bool lacks_software_drivers(const Facts& facts) {
  return has_vendor_stack(facts) && !has_driver(facts, "rdma_rxe") && !has_driver(facts, "siw");
}

std::string software_device(const Facts& facts, const std::string& type,
                            const std::string& interface) {
  int number = 0;
  while (device_named(facts, type + std::to_string(number))) number++;
  return as_root(facts, {type == "rxe" ? "modprobe rdma_rxe" : "modprobe siw",
                         fmt::format("rdma link add {0}{1} type {0} netdev {2}", type, number,
                                     shell_word(interface))});
}

// The RDMA half of an adapter's driver, if it has one that is installed and not loaded.
std::string idle_driver(const Facts& facts, const std::string& name) {
  const Interface* interface = interface_named(facts, name);
  const Family* family = interface ? family_of(interface->driver) : nullptr;
  const std::string module(family ? family->module : "");
  return has_driver(facts, module) && !facts.modules.loaded.contains(module) ? module : "";
}

}  // namespace

Finding other_namespace(const Facts& facts, const std::string& evidence,
                        const std::string& device) {
  return {
      "namespace", Severity::error,
      evidence + "; work in the host's network namespace, or give a container the host's network",
      as_root(facts, {"nsenter -t 1 -m -n"}), device};
}

Finding no_device(const Facts& facts) {
  if (!facts.initial_namespace && facts.exclusive_devices)
    return other_namespace(
        facts,
        "RDMA devices are exclusive to a network namespace on this host, and this one has none",
        "");

  const auto merit = [&](const Interface& one) {
    return std::tuple(!idle_driver(facts, one.name).empty(), one.ethernet, one.carrier,
                      has_routable_address(facts, one.name));
  };
  const auto& all = facts.caller.interfaces;
  const auto best = std::ranges::max_element(all, {}, merit);
  if (const std::string module = best == all.end() ? "" : idle_driver(facts, best->name);
      !module.empty())
    return {"no-device", Severity::error,
            fmt::format("this host has no RDMA device: {} has the driver {}, whose RDMA half, "
                        "{}, is not loaded",
                        best->name, best->driver, module),
            make_device(facts, best->name)};
  if (lacks_software_drivers(facts))
    return {"no-device", Severity::error,
            "this host has no RDMA device, and its vendor's RDMA stack has no working rxe or siw. "
            "See whether an adapter lacks its driver; for a software device, remove that stack",
            "lspci -k"};
  if (best == all.end())
    return {"no-device", Severity::error,
            "this host has no RDMA device, and no network interface to make a software one on",
            as_root(facts, {"ip link add krping0 up type dummy"}) + " && " +
                software_device(facts, "rxe", "krping0")};
  std::string message = "this host has no RDMA device. A software one works on " + best->name;
  if (!has_vendor_stack(facts))
    message += fmt::format(": rxe speaks RoCE, and for iWARP there is siw ({})",
                           software_device(facts, "siw", best->name));
  return {"no-device", Severity::error, message, make_device(facts, best->name)};
}

std::string make_device(const Facts& facts, const std::string& interface) {
  if (const std::string module = idle_driver(facts, interface); !module.empty())
    return as_root(facts, {"modprobe " + module});
  if (lacks_software_drivers(facts)) return "krpingctl devices";
  const Interface* known = interface_named(facts, interface);
  const bool siw =
      (known && !known->ethernet) || (!has_driver(facts, "rdma_rxe") && has_driver(facts, "siw"));
  return software_device(facts, siw ? "siw" : "rxe", interface);
}

}  // namespace krping::doctor
