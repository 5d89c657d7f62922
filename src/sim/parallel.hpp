#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace ebb::sim {

// Calls `work` with each of the items, on all cores.
template <class Items, class Work>
void for_each_at_once(Items& items, const Work& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_items = [&] {
    for (std::size_t i = next++; i < items.size(); i = next++) work(items[i]);
  };
  std::vector<std::future<void>> threads(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (auto& thread : threads) thread = std::async(std::launch::async, take_items);
  for (auto& thread : threads) thread.get();
}

}  // namespace ebb::sim
