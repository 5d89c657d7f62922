#pragma once

#include "ebb/io/journal.hpp"
#include "recipe.hpp"
#include "spot_prices.hpp"

namespace ebb::ec2 {

// What the scalers of one pool, account and region share, also across reloads.
struct Site {
  // A refusal for lack of capacity.
  struct Shortage {
    Instant until = long_ago;
    std::size_t count = 0;  // the fewest instances that were asked for
  };

  Site(const Access& access, const runtime::Context& context)
      : client(access),
        inventory(client, context.owner + "/" + context.pool),
        spot_fault(context.pool, "price_failed") {}

  Client client;
  Inventory inventory;
  SpotPrices prices;
  io::LoggedFault spot_fault;
  io::Slots reading_spot;
  Instant spot_read_at = long_ago;
  std::map<Choice, Shortage> shortages;
  io::Slots placing_a_job;         // so that its nodes of several shapes find each other
  std::set<std::string> awaited;   // workers whose start is under way, and still wanted
  std::set<std::string> in_doubt;  // workers that may have an instance which no reply has named
};

}  // namespace ebb::ec2
