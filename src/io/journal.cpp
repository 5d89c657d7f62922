#include "ebb/io/journal.hpp"

#include <array>
#include <set>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "ebb/io/async.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"

namespace ebb::io {
namespace {

constexpr Duration between_reminders = 10min;
constexpr std::size_t shortest_secret = 6;
constexpr std::size_t most_worker_fields = 500;  // journald drops an entry with over 1024 fields

Level least_level = Level::info;

std::set<std::string, std::greater<>>& secrets() {
  static std::set<std::string, std::greater<>> known;  // a longer one before its own prefix
  return known;
}

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && ::fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

void to_journal(std::string_view pool, const Event& event, const std::string& line) {
  constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR};
  Names fields{"MESSAGE=" + line,
               fmt::format("PRIORITY={}", priorities.at(static_cast<std::size_t>(event.level))),
               "SYSLOG_IDENTIFIER=ebb", "EBB_EVENT=" + event.name};
  if (!pool.empty()) fields.push_back(fmt::format("EBB_POOL={}", pool));
  // A discovered cluster's lines also tell the story of its entry.
  if (contains(pool, "/")) fields.push_back(fmt::format("EBB_POOL={}", entry_of(pool)));
  if (!event.shape.empty()) fields.push_back("EBB_SHAPE=" + event.shape);
  for (std::size_t i = 0; i < std::min(event.workers.size(), most_worker_fields); ++i) {
    if (!event.workers[i].empty()) fields.push_back("EBB_WORKER=" + event.workers[i]);
  }
  std::vector<iovec> parts;
  for (auto& field : fields) parts.push_back({field.data(), field.size()});
  sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
}

void to_stderr(Level level, const std::string& line) {
  static spdlog::logger logger = [] {
    spdlog::logger made("ebb", std::make_shared<spdlog::sinks::stderr_color_sink_st>());
    made.set_pattern("%Y-%m-%d %T.%e %^%-7l%$ %v");
    made.set_level(spdlog::level::debug);
    return made;
  }();
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  logger.log(levels.at(static_cast<std::size_t>(level)), spdlog::string_view_t(line));
}

}  // namespace

void set_log_level(Level level) { least_level = level; }

void add_secret(const std::string& secret) {
  if (secret.size() >= shortest_secret) secrets().insert(secret);
}

std::string without_secrets(std::string text) {
  constexpr std::string_view mask = "***";
  for (const auto& secret : secrets()) {
    for (auto at = text.find(secret); at != std::string::npos; at = text.find(secret, at + mask.size())) {
      text.replace(at, secret.size(), mask);
    }
  }
  return text;
}

void log(std::string_view pool, const Event& event) {
  if (event.level < least_level) return;
  const std::string line =
      printable(without_secrets(pool.empty() ? event.message : fmt::format("{}: {}", pool, event.message)));
  static const bool journal = stderr_is_journal();
  if (journal) {
    to_journal(pool, event, line);
  } else {
    to_stderr(event.level, line);
  }
}

void Fault::raise(const std::string& message) {
  message_ = message;
  if (since_ == never) {
    since_ = logged_at_ = now();
    log(pool_, {Level::error, event_, message});
  } else if (now() >= logged_at_ + between_reminders) {
    logged_at_ = now();
    log(pool_,
        {Level::error, event_, fmt::format("for {} now, {}", format_duration(now() - since_), message)});
  }
}

void Fault::clear(std::string_view message) {
  if (since_ == never) return;
  log(pool_,
      {Level::info, "recovered", fmt::format("{} after {}", message, format_duration(now() - since_))});
  since_ = never;
  message_.clear();
}

}  // namespace ebb::io
