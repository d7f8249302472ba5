//! Replaces machines that are older than `max_age`, one at a time. With Zig 0.15:
//!
//!     zig build-exe policy.zig -target wasm32-wasi -O ReleaseSmall

const std = @import("std");
const eql = std.mem.eql;

const Machine = struct { id: []const u8, launched_at: u64, state: []const u8, protected: bool, disrupted: bool };
const Proposal = struct { overdue: []const []const u8 = &.{}, rotate: []const []const u8 = &.{} };
const Question = struct {
    call: []const u8,
    now: u64 = 0,
    settings: std.json.ArrayHashMap(std.json.Value) = .{},
    machines: []const Machine = &.{},
    proposal: Proposal = .{},
};

// Each call runs in a fresh instance, so nothing is freed.
const allocator = std.heap.wasm_allocator;
const day = 24 * std.time.ms_per_hour;

pub fn main() !void {
    var input = std.fs.File.stdin().readerStreaming(&.{});
    const text = try input.interface.allocRemaining(allocator, .unlimited);
    const question = try std.json.parseFromSliceLeaky(Question, allocator, text, .{ .ignore_unknown_fields = true });
    if (eql(u8, question.call, "describe")) return reply(.{ .kinds = .{"lifetime"} });

    var max_age: u64 = 30 * day;
    for (question.settings.map.keys(), question.settings.map.values()) |key, value| {
        if (!eql(u8, key, "max_age")) return reply(.{ .key = key, .@"error" = "the only setting is max_age" });
        max_age = duration(value) orelse
            return reply(.{ .key = key, .@"error" = "write a whole number and one of s, m, h and d" });
    }
    return if (eql(u8, question.call, "validate")) reply(struct {}{}) else expire(question, max_age);
}

fn expire(question: Question, max_age: u64) !void {
    var overdue: std.ArrayList([]const u8) = .empty;
    var rotate: std.ArrayList([]const u8) = .empty;
    try overdue.appendSlice(allocator, question.proposal.overdue);
    try rotate.appendSlice(allocator, question.proposal.rotate);
    var oldest: ?Machine = null;
    var next_expiry: ?u64 = null;
    var steady = true;
    for (question.machines) |machine| {
        const is_ready = eql(u8, machine.state, "ready") or eql(u8, machine.state, "parked");
        steady = steady and is_ready and !machine.disrupted;
        const left = max_age -| (question.now -| machine.launched_at);
        if (left > 0) {
            next_expiry = @min(left, next_expiry orelse left);
            continue;
        }
        try overdue.append(allocator, machine.id);
        if (!machine.protected and (oldest == null or machine.launched_at < oldest.?.launched_at)) oldest = machine;
    }
    const count = overdue.items.len - question.proposal.overdue.len;
    if (count == 0) return reply(.{ .answer = "keep", .wake_after = next_expiry });
    if (steady and oldest != null) try rotate.append(allocator, oldest.?.id);
    return reply(.{
        .answer = "amend",
        .overdue = overdue.items,
        .rotate = rotate.items,
        .message = try std.fmt.allocPrint(allocator, "{d} overdue", .{count}),
        .wake_after = next_expiry,
    });
}

/// In milliseconds.
fn duration(value: std.json.Value) ?u64 {
    if (value != .string or value.string.len < 2) return null;
    const text = value.string;
    const count: u64 = std.fmt.parseUnsigned(u32, text[0 .. text.len - 1], 10) catch return null;
    return count * @as(u64, switch (text[text.len - 1]) {
        's' => std.time.ms_per_s,
        'm' => std.time.ms_per_min,
        'h' => std.time.ms_per_hour,
        'd' => day,
        else => return null,
    });
}

fn reply(answer: anytype) !void {
    try std.fs.File.stdout().writeAll(try std.json.Stringify.valueAlloc(allocator, answer, .{}));
}
