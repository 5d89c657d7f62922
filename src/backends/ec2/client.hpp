#pragma once

#include "credentials.hpp"
#include "ebb/io/waiting.hpp"

namespace ebb::ec2 {

// Signed calls to the EC2 of one account and region.
class Client {
 public:
  explicit Client(Access access) : access_(std::move(access)) {}

  // As send_query(), but waits out some throttling, and renews credentials that are refused.
  Task<std::string> call(std::string action, Query query);

  template <class Item>
  Task<std::vector<Item>> all_pages(std::string action, Query query, Page<Item> (*read)(std::string_view)) {
    std::vector<Item> items;
    for (int pages = 0; pages < most_pages; ++pages) {
      Page<Item> page = read(co_await call(action, query));
      std::ranges::move(page.items, std::back_inserter(items));
      if (page.next_token.empty()) co_return items;
      query["NextToken"] = page.next_token;
    }
    throw Failure("the pages of {} do not end", action);
  }

  // "eu-central-1, with credentials from the variables".
  Task<std::string> describe();

 private:
  static constexpr int most_pages = 1000;

  Task<> log_in();

  Access access_;
  std::string region_;
  std::optional<io::HttpClient> http_;
  Login login_;
  Millis renew_at_ = 0;
  io::Slots logging_in_;
  Instant quiet_until_ = long_ago;  // after throttling, for every call
};

}  // namespace ebb::ec2
