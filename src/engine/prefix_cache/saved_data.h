#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

// All that Spillway keeps in the user's cache folder, as its owner sees it:
//
//   state/KEY/             a StateFolder
//   state/chat-KEY.json    the conversation that `chat --continue` goes on with
//   usage/KEY.json         see usage_file.h
//   names/KEY.json         what the user called the model that KEY stands for
//   machine.json           see machine_notes.h
namespace spillway {

// What is saved for one model, under however many keys.
struct SavedModel {
  std::string name;  // its key, if it was saved without a name
  uint64_t state_bytes = 0;
  uint64_t conversation_bytes = 0;
  uint64_t usage_bytes = 0;
  std::chrono::sys_seconds last_used;
  std::vector<std::filesystem::path> paths;

  uint64_t bytes() const { return state_bytes + conversation_bytes + usage_bytes; }
};

std::filesystem::path conversation_file(uint64_t model_key);

// Keys are hashes, so this is how list_saved_models() knows whose they are. `name` is UTF-8.
void name_saved_data(uint64_t key, const std::string& name);

// Sorted by name.
std::vector<SavedModel> list_saved_models();
// Returns the bytes freed. Throws Error, having removed nothing, if one of them is being saved.
uint64_t clear_saved_models(std::span<const SavedModel> models);

uint64_t measured_rates_bytes();
// Returns the bytes freed.
uint64_t clear_measured_rates();

}  // namespace spillway
