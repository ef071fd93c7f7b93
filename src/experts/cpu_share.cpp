#include "experts/cpu_share.h"

#include <algorithm>

namespace spillway {

using StreamId = Accelerator::StreamId;

uint64_t CpuShare::host_bytes(size_t max_rows, size_t hidden) {
  return max_rows * (2 * hidden * sizeof(float) + sizeof(uint32_t) + sizeof(Route));
}

CpuShare::CpuShare(Accelerator& gpu, Device& cpu, size_t max_rows, size_t hidden)
    : gpu_(gpu),
      cpu_(cpu),
      memory_(2 * max_rows * hidden * sizeof(float)),
      pin_(gpu.pin(std::as_writable_bytes(std::span(memory_.data(), memory_.size())))),
      retrieved_x_(Rows::dense(reinterpret_cast<float*>(memory_.data()), max_rows, hidden)),
      sums_(retrieved_x_.slice(max_rows, max_rows)),
      sum_of_row_(max_rows, kUntouched) {
  sum_routes_.reserve(max_rows);
}

void CpuShare::retrieve(Rows x) {
  adopt(retrieved_x_.slice(0, x.count));
  gpu_.retrieve(x.data, std::as_writable_bytes(std::span(x_.data, x.count * x.width)));
  retrieved_ = gpu_.record(StreamId::kReturn);
}

void CpuShare::adopt(Rows sent_x) {
  x_ = sent_x;
  retrieved_ = {};
  for (const Route& route : sum_routes_) sum_of_row_[route.row] = kUntouched;
  sum_routes_.clear();
}

void CpuShare::await_input() {
  for (const Accelerator::Event event : {retrieved_, transferred_}) {
    if (!gpu_.is_complete(event)) gpu_.wait(event);
  }
}

void CpuShare::run(std::span<const ExpertJob> jobs, Rows results) {
  const size_t touched = rows_touched();
  result_routes_.clear();
  for (const ExpertJob& job : jobs) {
    for (const Route& route : job.routes) {
      uint32_t& sum = sum_of_row_[route.row];
      if (sum == kUntouched) {
        sum = static_cast<uint32_t>(sum_routes_.size());
        sum_routes_.push_back({route.expert, route.row, 1});
      }
      result_routes_.push_back({route.expert, sum, route.weight});
    }
  }
  cpu_.zero(sums_.row(touched), (rows_touched() - touched) * sums_.width * sizeof(float));
  cpu_.expert_ffn(x_, jobs);
  cpu_.combine(results, result_routes_, sums_.slice(0, rows_touched()));
}

std::span<const std::byte> CpuShare::bytes_of_sums(size_t first, size_t count) const {
  return std::as_bytes(std::span(sums_.row(first), count * sums_.width));
}

void CpuShare::upload_sums(Rows inbox, Rows sums) {
  for (size_t first = 0; first < rows_touched(); first += inbox.count) {
    const size_t count = std::min(inbox.count, rows_touched() - first);
    gpu_.upload(bytes_of_sums(first, count), inbox.data);
    gpu_.combine(inbox.slice(0, count), std::span(sum_routes_).subspan(first, count), sums);
  }
}

void CpuShare::transfer_sums(Rows inbox, Accelerator::Event inbox_free, Rows sums) {
  for (size_t first = 0; first < rows_touched(); first += inbox.count) {
    const size_t count = std::min(inbox.count, rows_touched() - first);
    gpu_.wait_in(StreamId::kTransfer, first == 0 ? inbox_free : gpu_.record(StreamId::kCompute));
    gpu_.transfer(bytes_of_sums(first, count), inbox.data);
    transferred_ = gpu_.record(StreamId::kTransfer);
    gpu_.wait_in(StreamId::kCompute, transferred_);
    gpu_.combine(inbox.slice(0, count), std::span(sum_routes_).subspan(first, count), sums);
  }
}

}  // namespace spillway
