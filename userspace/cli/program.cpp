// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/program.hpp"

#include "cli/help.hpp"
#include "cli/hints.hpp"
#include "cli/parse.hpp"

namespace krping {
namespace {

void inform(Output& out, const std::string& key, const std::string& text) {
  out.print(text);
  out.set(key, text);
}

Error no_command(const std::vector<std::string>& words) {
  std::string next;
  for (const std::string& word : words)
    if (next.empty()) next = flag_hint(word);
  return usage_error("no command is given", next.empty() ? "see krpingctl --help" : next);
}

void run_command(const Command& command, const Arguments& args, Output& out, Adviser advise) {
  try {
    command.run(args, out);
  } catch (Error& error) {
    if (advise) advise(command, args, error);
    throw;
  }
}

void dispatch(std::span<const Command> known, std::vector<std::string> words, Output& out,
              Adviser advise) {
  if (!words.empty() && (words[0] == "help" || words[0] == "version")) {
    words.push_back("--" + words[0]);
    words.erase(words.begin());
  }
  const Command* command = take_command(known, words);
  if (mentions(words, "--help") || mentions(words, "-h")) {
    inform(out, "help", command ? help(*command) : overview(known));
  } else if (command) {
    out.set("command", command->name);
    run_command(*command, parse_arguments(*command, words), out, advise);
  } else if (mentions(words, "--version")) {
    out.print("krpingctl " + version() + "\n");
    out.set("version", version());
  } else {
    if (words.empty()) out.note(overview(known));
    throw no_command(words);
  }
}

}  // namespace

ExitCode run_program(std::span<const Command> known, std::vector<std::string> words,
                     const Streams& streams, Adviser advise) {
  Output out(streams, mentions(words, "--json"));
  try {
    dispatch(known, std::move(words), out, advise);
    return out.finish(nullptr);
  } catch (const Error& error) {
    return out.finish(&error);
  } catch (const std::bad_alloc&) {
    const Error error = system_error(ENOMEM, "cannot go on", "free some memory and try again");
    return out.finish(&error);
  } catch (const std::exception& other) {
    const Error error(ExitCode::cannot_run, "internal", other.what(),
                      "this is a bug in krpingctl: report it with the command line");
    return out.finish(&error);
  }
}

}  // namespace krping
