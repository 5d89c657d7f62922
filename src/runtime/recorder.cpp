#include "recorder.hpp"

namespace ebb::runtime {

void Recorder::commit_soon() {
  if (!fault_) retry();
}

void Recorder::retry() {
  if (begun_ > ended_ || !store_->has_writes()) return;
  ++begun_;
  io::spawn(commit());
}

Task<> Recorder::commit() {
  bool is_stored = false;
  // It holds the store, as the daemon may exit meanwhile.
  const std::function<void()> flush = [&is_stored, store = store_] { is_stored = store->flush(); };
  co_await io::on_another_thread(flush);
  const bool is_news = is_stored == bool(fault_);
  if (is_stored)
    fault_.clear("the state database can be written again");
  else
    fault_.raise(
        fmt::format("cannot write the state database ({}); workers keep running, but none is started until "
                    "it can be written",
                    store_->problem()));
  ++ended_;
  if (is_news) runtime_.send({"", engine::event::StoreHealth{is_stored}});
  has_ended_.notify_all();
  commit_soon();
}

Task<> Recorder::committed(Instant deadline) {
  commit_soon();
  const std::uint64_t needed = begun_ + (store_->has_writes() ? 1 : 0);
  while (ended_ < needed && begun_ > ended_ && io::now() < deadline) co_await has_ended_.wait_until(deadline);
}

}  // namespace ebb::runtime
