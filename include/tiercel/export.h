// Marks the symbols that the shared libraries export. Everything else is hidden.
#pragma once

#define TIERCEL_API __attribute__((visibility("default")))
