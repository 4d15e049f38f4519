//! Generics, a trait object, threads, and a panic that unwinds through a destructor.
include!("black_box.rs");

trait Rule {
    fn next(&self, n: u64) -> u64;
}

struct Classic;

impl Rule for Classic {
    #[inline(never)]
    fn next(&self, n: u64) -> u64 {
        black_box(if n % 2 == 0 { n / 2 } else { 3 * n + 1 })
    }
}

struct Receipt;

impl Drop for Receipt {
    fn drop(&mut self) {
        release();
    }
}

#[inline(never)]
fn release() {
    black_box(0);
}

#[inline(never)]
fn flight_length(rule: &dyn Rule, mut n: u64) -> u64 {
    let _receipt = Receipt;
    assert!(n != 0, "zero never lands");
    let mut steps = 0;
    while n != 1 {
        n = rule.next(n);
        steps += 1;
    }
    steps
}

#[inline(never)]
fn survey(starts: impl Iterator<Item = u64>) -> u64 {
    let fly = |n| std::panic::catch_unwind(|| flight_length(black_box(&Classic), n)).unwrap_or(0);
    starts.map(fly).sum()
}

fn main() {
    std::panic::set_hook(Box::new(|_| println!("panicked")));
    let worker = std::thread::spawn(|| survey(black_box(0..50)));
    let first = worker.join().unwrap();
    println!("{}", first + survey(black_box(50..=99)));
}
