#pragma once

#include <string>

#include "base/json.h"
#include "chat/chat_service.h"
#include "experts/expert_map.h"

// The model and the engine, as /status and /experts show them.
namespace spillway::server {

Json describe_engine(const ChatService& chat);

// Written as text, since JSON values for tens of thousands of experts would take far longer.
std::string spell_map(const ExpertMap& map);

}  // namespace spillway::server
