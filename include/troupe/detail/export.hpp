#pragma once

#define TROUPE_API __attribute__((visibility("default")))
