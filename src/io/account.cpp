#include "ebb/io/account.hpp"

#include <vector>

#include <grp.h>
#include <pwd.h>

#include "ebb/model/failure.hpp"

namespace ebb::io {

Task<Account> find_account(unsigned id) {
  Account account{id, ""};
  const std::function<void()> look_up = [&] {
    std::vector<char> buffer(1 << 20);  // a group's entry holds all its members
    passwd entry{};
    passwd* user = nullptr;
    ::getpwuid_r(id, &entry, buffer.data(), buffer.size(), &user);
    if (user == nullptr) throw Failure("user {} has no name", id);
    account.name = user->pw_name;
    int count = 1 << 16;
    std::vector<gid_t> groups(static_cast<std::size_t>(count));
    ::getgrouplist(account.name.c_str(), user->pw_gid, groups.data(), &count);
    groups.resize(static_cast<std::size_t>(count));
    for (const gid_t number : groups) {
      group record{};
      group* found = nullptr;
      ::getgrgid_r(number, &record, buffer.data(), buffer.size(), &found);
      if (found != nullptr) account.groups.emplace_back(found->gr_name);
    }
  };
  co_await on_another_thread(look_up);
  co_return account;
}

}  // namespace ebb::io
