//! The compiler calls these functions, and upstream Rust's BPF target lacks them. Solana has a system call for each.

use solana_define_syscall::definitions::{sol_memcmp_, sol_memcpy_, sol_memmove_, sol_memset_};

// SAFETY, for all four: the callers keep the contracts of C's functions, which are those of the system calls.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    unsafe { sol_memcpy_(to, from, count as u64) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    unsafe { sol_memmove_(to, from, count as u64) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, value: i32, count: usize) -> *mut u8 {
    unsafe { sol_memset_(to, value as u8, count as u64) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, count: usize) -> i32 {
    let mut order = 0;
    unsafe { sol_memcmp_(a, b, count as u64, &mut order) };
    order
}
