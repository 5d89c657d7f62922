#include "backends/ec2/tags.hpp"
#include "check.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::test {

TEST_CASE("each instance of a request finds its own name in the tags") {
  const Names names = expand_hostlist(GENERATE("a", "n[1-2000]", "x,y", "n1,n10", "gpu-[08-11],cpu-1"));
  ec2::Instance instance;
  instance.tags = ec2::tags_naming(names);
  CHECK(instance.tags.size() < ec2::most_tags);
  for (const auto& [key, value] : instance.tags) CHECK(value.size() <= ec2::longest_tag);
  Names found;
  for (; instance.launch_index < std::ssize(names); ++instance.launch_index)
    found.push_back(ec2::worker_of(instance));
  CHECK(found == names);
  CHECK(ec2::worker_of(instance).empty());
}

TEST_CASE("a reply that is cut short, or is not EC2's, is no empty list") {
  const std::string whole = "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>";
  CHECK(ec2::read_instances(whole).items.empty());
  const std::string bad =
      GENERATE_COPY(whole.substr(0, 50), "<html>Sign in</html>", "", "<DescribeInstancesResponse/>");
  CHECK_HAS(error_of([&] { ec2::read_instances(bad); }), "AWS's");
}

}  // namespace ebb::test
