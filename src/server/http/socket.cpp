#include "server/http/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <limits>
#include <memory>

#include "base/byte_size.h"
#include "base/error.h"
#include "server/http/address.h"

namespace spillway::http {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
// A peer that has been silent for this long has stopped sending.
constexpr auto kQuiet = std::chrono::seconds(2);

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&storage); }
  // In the network's byte order.
  in_port_t& port() {
    return storage.ss_family == AF_INET ? reinterpret_cast<sockaddr_in&>(storage).sin_port
                                        : reinterpret_cast<sockaddr_in6&>(storage).sin6_port;
  }
  Descriptor open() const {
    return Descriptor(socket(storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  }
};

void look_up(const std::string& host, std::vector<Endpoint>& endpoints) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, &hints, &first); code != 0) {
    throw Error("{}", gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* found = first; found; found = found->ai_next) {
    Endpoint endpoint{.size = found->ai_addrlen};
    std::memcpy(&endpoint.storage, found->ai_addr, found->ai_addrlen);
    const bool repeated = std::ranges::any_of(endpoints, [&](const Endpoint& other) {
      return std::memcmp(&other.storage, found->ai_addr, found->ai_addrlen) == 0;
    });
    if (!repeated) endpoints.push_back(endpoint);
  }
}

std::vector<Endpoint> resolve(const std::string& host) {
  std::vector<Endpoint> endpoints;
  // Clients differ on which of the two it means, whatever /etc/hosts says.
  if (to_lower(host) == "localhost") {
    look_up("127.0.0.1", endpoints);
    look_up("::1", endpoints);
  } else {
    look_up(host, endpoints);
  }
  return endpoints;
}

void switch_on(const Descriptor& descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor.get(), level, option, &on, sizeof(on));
}

// Returns 0 or an errno.
int listen_at(Endpoint endpoint, ListeningSockets& sockets) {
  Descriptor descriptor = endpoint.open();
  if (!descriptor) return errno;
  switch_on(descriptor, SOL_SOCKET, SO_REUSEADDR);
  endpoint.port() = htons(sockets.port);
  if (bind(descriptor.get(), endpoint.address(), endpoint.size) != 0 ||
      listen(descriptor.get(), SOMAXCONN) != 0 ||
      getsockname(descriptor.get(), endpoint.address(), &endpoint.size) != 0) {
    return errno;
  }
  sockets.port = ntohs(endpoint.port());
  sockets.descriptors.push_back(std::move(descriptor));
  return 0;
}

// Addresses that this machine lacks, as it may ::1, are left out.
int listen_at_all(const std::vector<Endpoint>& endpoints, ListeningSockets& sockets) {
  int code = 0;
  for (const Endpoint& endpoint : endpoints) {
    code = listen_at(endpoint, sockets);
    if (code != 0 && code != EADDRNOTAVAIL && code != EAFNOSUPPORT) return code;
  }
  return sockets.descriptors.empty() ? code : 0;
}

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Socket::Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  switch_on(descriptor_, IPPROTO_TCP, TCP_NODELAY);
}

Socket Socket::connect(const std::string& host, uint16_t port, Clock::time_point deadline) {
  int first_failure = 0;
  for (Endpoint& endpoint : resolve(host)) {
    endpoint.port() = htons(port);
    Socket socket(endpoint.open());
    const int fd = socket.descriptor_.get();
    int code = ::connect(fd, endpoint.address(), endpoint.size) == 0 ? 0 : errno;
    if (code == EINPROGRESS) {
      code = ETIMEDOUT;
      socklen_t size = sizeof(code);
      if (socket.wait(POLLOUT, deadline)) getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size);
    }
    if (code == 0) return socket;
    if (first_failure == 0) first_failure = code;
  }
  throw Error("{}", describe_errno(first_failure));
}

std::optional<Socket> Socket::accept(const Descriptor& listening) {
  Descriptor descriptor(accept4(listening.get(), nullptr, nullptr, kSocketFlags));
  if (!descriptor) return std::nullopt;
  return Socket(std::move(descriptor));
}

bool Socket::wait(short events, Clock::time_point deadline) const {
  pollfd watched{.fd = descriptor_.get(), .events = events};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    const auto timeout = std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int>::max());
    const int ready = poll(&watched, 1, static_cast<int>(timeout));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

bool Socket::wait_for_input(Clock::time_point deadline) const { return wait(POLLIN, deadline); }

std::optional<size_t> Socket::receive(std::span<char> out, Clock::time_point deadline) const {
  while (Clock::now() < deadline && wait_for_input(deadline)) {
    const ssize_t count = recv(descriptor_.get(), out.data(), out.size(), 0);
    if (count >= 0) return count;
    if (!should_retry()) return 0;
  }
  return std::nullopt;
}

bool Socket::send(std::string_view bytes, Clock::duration patience) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(descriptor_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (!should_retry() || !wait(POLLOUT, Clock::now() + patience)) {
      return false;
    }
  }
  return true;
}

bool Socket::ended() const { return wait(POLLRDHUP, Clock::now()); }

void Socket::interrupt() const { shutdown(descriptor_.get(), SHUT_RDWR); }

void Socket::drain(Clock::time_point deadline) const {
  shutdown(descriptor_.get(), SHUT_WR);
  std::array<char, 16 * kKiB> discarded{};
  while (receive(discarded, std::min(deadline, Clock::now() + kQuiet)).value_or(0) > 0) {
  }
}

ListeningSockets listen_on(const std::string& host, uint16_t port) {
  const std::string where = Authority{host, port}.text();
  std::vector<Endpoint> endpoints;
  try {
    endpoints = resolve(host);
  } catch (const Error& error) {
    throw Error("cannot listen on {}: {}; check --host", where, error.what());
  }
  // The port that one address got for free may be taken at the next.
  int code = EADDRINUSE;
  for (int tries = port == 0 ? 8 : 1; tries > 0 && code == EADDRINUSE; --tries) {
    ListeningSockets sockets{.port = port};
    code = listen_at_all(endpoints, sockets);
    if (code == 0) return sockets;
  }
  if (code == EADDRINUSE) {
    throw Error("{} is in use; stop the program that has it, or choose another --port", where);
  }
  throw Error("cannot listen on {}: {}; check --host and --port", where, describe_errno(code));
}

}  // namespace spillway::http
