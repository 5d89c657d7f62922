#pragma once

#include "inventory.hpp"

namespace ebb::ec2 {

// The price history of each type and zone in which a pool has, or has lately had, spot instances.
class SpotPrices {
 public:
  // Asks EC2 if there is a new type or zone, or `every` has passed.
  Task<> follow(Client* client, const Inventory* inventory, Duration every);

  // Null for an instance on demand, and until a price is known.
  [[nodiscard]] std::shared_ptr<const Tariff> tariff_of(const Instance& instance) const;
  [[nodiscard]] std::vector<Tariff> all() const;

 private:
  struct Market {
    std::string type;
    std::string product;
    Millis needed_from;
    Instant used_at{};
    bool was_asked_for = false;
    std::shared_ptr<const Tariff> tariff{};
  };

  std::map<std::string, Market> markets_;  // by the tariff's name
  Instant asked_at_ = long_ago;
};

}  // namespace ebb::ec2
