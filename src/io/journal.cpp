#include "ebb/io/journal.hpp"

#include <array>
#include <set>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "ebb/io/async.hpp"
#include "ebb/model/naming.hpp"

namespace ebb::io {
namespace {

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

// journald keeps a sender waiting while it is behind, so lines leave from a thread of their own.
class Sender {
 public:
  ~Sender() { thread_.join(); }

  void send(Names fields) {
    boost::asio::post(thread_, [fields = std::move(fields)] mutable {
      std::vector<iovec> parts;
      for (auto& field : fields) parts.push_back({field.data(), field.size()});
      sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
    });
  }

 private:
  boost::asio::thread_pool thread_{1};
};

void to_journal(std::string_view pool, const LogLine& line, const std::string& text) {
  constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR};
  Names fields{"MESSAGE=" + text,
               fmt::format("PRIORITY={}", priorities.at(static_cast<std::size_t>(line.level))),
               "SYSLOG_IDENTIFIER=ebb", "EBB_EVENT=" + line.event};
  if (!pool.empty()) fields.push_back(fmt::format("EBB_POOL={}", pool));
  // A discovered cluster's lines also tell the story of its entry.
  if (contains(pool, "/")) fields.push_back(fmt::format("EBB_POOL={}", entry_of(pool)));
  if (!line.shape.empty()) fields.push_back("EBB_SHAPE=" + line.shape);
  for (std::size_t i = 0; i < std::min(line.workers.size(), most_worker_fields); ++i) {
    if (!line.workers[i].empty()) fields.push_back("EBB_WORKER=" + line.workers[i]);
  }
  static Sender sender;
  sender.send(std::move(fields));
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

void log(std::string_view pool, const LogLine& line) {
  if (line.level < least_level) return;
  const std::string text =
      printable(without_secrets(pool.empty() ? line.message : fmt::format("{}: {}", pool, line.message)));
  static const bool journal = stderr_is_journal();
  if (journal) {
    to_journal(pool, line, text);
  } else {
    to_stderr(line.level, text);
  }
}

void LoggedFault::raise(const std::string& message) {
  if (const auto line = fault_.raise(message, now())) log(pool_, *line);
}

void LoggedFault::clear(std::string_view message) {
  if (const auto line = fault_.clear(message, now())) log(pool_, *line);
}

}  // namespace ebb::io
