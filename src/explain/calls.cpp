#include <fmt/core.h>

#include "ebb/explain/explain.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::explain {
namespace {

struct Wording {
  const char* event;
  Level level;        // if it is news
  const char* doing;  // {} stands for the workers
  std::string_view infinitive;
};

const Wording& wording_of(Verb verb) {
  using enum Level;
  static const std::map<Verb, Wording> all{
      {Verb::start, {"start", info, "starting {}", "start"}},
      {Verb::resume_start, {"resume_start", debug, "asking what became of the start of {}", "ask about"}},
      {Verb::stop, {"stop", info, "stopping {}", "stop"}},
      {Verb::admit, {"admit", debug, "admitting {}", "admit"}},
      {Verb::drain, {"drain", info, "draining {}", "drain"}},
      {Verb::forget, {"forget", debug, "forgetting {}", "tell the scheduler about"}},
      {Verb::keep, {"keep", info, "keeping {}", "keep"}},
      {Verb::close,
       {"close", debug, "keeping closed {}", "close the nodes that the limits have no room for"}},
      {Verb::ask_plans,
       {"ask_plans", debug, "asking the scheduler which closed nodes the waiting jobs need",
        "ask the scheduler which nodes the waiting jobs need"}},
      {Verb::requeue,
       {"requeue", info, "powering down, with any waiting job back in the queue: {}",
        "move jobs off nodes that do not start"}},
      {Verb::give_up,
       {"give_up", warning, "giving up, after boot_timeout, the interactive job that waits for {}",
        "move jobs off nodes that do not start"}},
      {Verb::switch_off,
       {"switch_off", debug, "recording as powered down {}", "have the scheduler count nodes as off"}},
      {Verb::repair,
       {"repair", debug, "updating the scheduler's record of the nodes",
        "update the scheduler's record of the nodes"}},
      {Verb::release,
       {"release", info, "opening the nodes that the pool had closed",
        "open the nodes that the pool had closed"}},
      {Verb::remark, {"remark", debug, "updating why they wait on {}", "write on jobs why they wait"}},
      {Verb::evacuate, {"evacuate", debug, "moving results off {}", "move results off a cordoned node"}},
      {Verb::readmit, {"readmit", debug, "admitting {}", "put a worker on a cordoned node back to work"}},
      {Verb::protect,
       {"protect", debug, "protecting workers from eviction", "protect workers from eviction"}},
  };
  return all.at(verb);
}

// "small-[1-3]", or "3 small" where the names would fill the line.
std::string subject(const std::string& shape, const Names& workers) {
  constexpr std::size_t longest = 70;
  std::string names = compress_hostlist(workers);
  if (names.size() <= longest) return names;
  return shape.empty() ? counted(std::ssize(workers), "node") : fmt::format("{} {}", workers.size(), shape);
}

}  // namespace

std::string_view infinitive(Verb verb) { return wording_of(verb).infinitive; }

LogLine describe(Verb verb, const std::string& shape, const Names& workers, const std::string& reason,
                 bool is_news) {
  const Wording& wording = wording_of(verb);
  LogLine line{is_news ? wording.level : Level::debug, wording.event, "", shape, workers};
  if (verb == Verb::start)
    line.message = fmt::format("starting {} {} {}", workers.size(), shape, reason);
  else if (verb == Verb::close && workers.empty())
    line.message = "leaving all nodes open";
  else
    line.message = fmt::format(fmt::runtime(wording.doing), subject(shape, workers)) +
                   (reason.empty() ? "" : ": " + reason);
  return line;
}

}  // namespace ebb::explain
