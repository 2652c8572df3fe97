// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Runs cases on an engine, several at once, and judges each.
#pragma once

#include <functional>
#include <map>

#include "check/catalogue.hpp"
#include "check/kernel_log.hpp"
#include "check/model.hpp"
#include "run/interrupt.hpp"

namespace krping::check {

struct Result {
  std::string name;
  std::string reproduce;  // the whole option string
  Judgement judgement;
  krp_engine engine = KRP_ENGINE_KERNEL;  // that takes the string
};

// A kernel warning fails a case that had not failed already.
void add_complaint(Judgement& judgement, const std::string& complaint);

// Each string is on the disk before it runs.
class Journal {
 public:
  Journal() = default;
  explicit Journal(const std::string& path);

  void write(const std::string& line) const;

 private:
  std::string path_;
  Fd fd_;
};

class Runner {
 public:
  struct Settings {
    std::string prefix;  // the role and the addresses
    krp_engine kind = KRP_ENGINE_KERNEL;
    std::size_t jobs = 1;
    const Journal& journal;
    const Interrupts& interrupts;
    std::function<void(const std::string&)> on_start;
  };

  Runner(Engine& engine, Settings settings) : engine_(engine), settings_(std::move(settings)) {}

  // Leaves out what an interrupt has kept from finishing.
  std::vector<Result> run(const std::vector<Case>& cases);
  // One at a time, as they may want the same addresses.
  std::vector<Result> run_in_userspace(const std::vector<Case>& cases);
  Result run_one(const Case& one);
  // Not judged. A refusal is a run that failed.
  Run ask(const std::string& options);

  bool interrupted() const { return settings_.interrupts.came(); }
  bool watches_kernel_log() const { return log_.is_open(); }
  std::string whole(const std::string& options) const { return settings_.prefix + "," + options; }
  Result result(const Case& one, Judgement judgement) const {
    return {one.name, whole(one.options), std::move(judgement), settings_.kind};
  }

 private:
  struct Flight {
    std::size_t index = 0;
    std::string complaint;  // that came while it was under way
    bool alone = true;
  };
  using Done = std::function<void(const Flight&, const Run&)>;

  void fly(const std::vector<Case>& cases, std::size_t jobs, const Done& done);
  void land(std::map<RunId, Flight>& flights, const Done& done);

  Engine& engine_;
  Settings settings_;
  KernelLog log_;
  unsigned int waited_in_vain_ = 0;
};

}  // namespace krping::check
