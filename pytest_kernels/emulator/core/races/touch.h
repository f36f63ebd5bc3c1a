// The record of one access that race detection keeps, and a pair of them that may be a race.
#pragma once

#include "findings.h"
#include "races/synchronisation.h"

namespace pk {

enum class Scope : u8 { kPlain, kWave, kBlock, kAgent };

// What the kernel does with the value that an access reads. lower/access_roles.py works it out.
enum Role : u16 {
  kUsed = 1,
  kTested = 2,        // it is compared, as a ticket or a flag is
  kGuard = 4,         // the same code writes this address, or reads it in every iteration of a loop
  kPoll = 8,          // it decides whether to read again
  kRepeats = 16,      // the read is in a loop, or in a function that a loop may call
  kOnlyReads = 32,    // a load, or an atomic whose operand is a constant 0
  kTakes = 64,        // an exchange whose result is data
  kValidated = 128,   // it leads to the next read of a list, or a later poll may discard it
  kWritesBack = 256,  // an atomic store of a value that is computed from a read of this address
  kCombined = 512,    // a load whose value passes between lanes and is stored, or that store
  kScalar = 1024,     // a load by the scalar unit, which gives every lane one value
};

// An access to one byte, by one or more lanes of one instruction.
struct Touch {
  enum Kind : u8 { kRead, kStore, kUpdate };

  bool is_plain() const { return scope == Scope::kPlain; }
  bool has(u16 role) const { return roles & role; }

  Kind kind;
  Scope scope;
  Scope reach;  // the widest scope that it may have; in machine code a plain access may be atomic
  bool is_volatile;
  u16 roles;
  bool defined;
  u8 value;      // what a store writes
  bool changes;  // whether an update alters memory
  bool signals;  // whether a fence of this wave precedes the write
  bool derived;  // whether a store's value is computed from this byte
  bool queued;   // whether a read already has a conflict
  u16 byte;      // the byte's index within the access
  u32 load;      // the number of a read's operation in its function
  Mask lanes;
  Epochs epochs;
  Place place;
  u64 serial;  // the access's number in the launch, which is the same in every pass
};

struct Conflict {
  enum Cause : u8 {
    kUnordered,
    kLostUpdate,  // a store's value is computed from that location
    kNoRelease,   // the second thread waited for the first, whose fence is missing or too narrow
    kNoAcquire,   // only the second thread's fence is missing or too narrow
    // The last four are reads that race only if their uses say so; see Verdicts.
    kUnfenced,    // the reader waited for the writer, whose fence is missing or too narrow
    kConcurrent,  // the read is volatile, and neither thread waited for the other
    kUnlessPoll,  // a volatile store meets an atomic update, which is wrong unless that polls
    kUnlessTest,  // a read in machine code, which may be atomic if it only decides branches
  };

  bool is_tentative() const { return cause >= kUnfenced; }
  // Whether a volatile read is wrong beside the write, unless it only tests the value. In LDS that
  // holds for any write, because code that lacks a barrier often declares LDS volatile.
  bool is_volatile_race() const {
    return other.is_volatile && !other.has(kValidated) &&
           (write.is_volatile || spot.space == Space::kLds);
  }
  Finding finding() const;

  Touch write, other;
  Spot spot;
  bool write_first;
  Cause cause = kUnordered;
};

}  // namespace pk
