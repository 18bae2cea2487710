//! Generics, closures, iterators and a trait object, with branches that go mostly one way.
use std::collections::BTreeMap;

trait Fee {
    fn on(&self, amount: u64) -> u64;
}

struct Flat(u64);
struct Share(u64);

impl Fee for Flat {
    fn on(&self, _amount: u64) -> u64 {
        self.0
    }
}

impl Fee for Share {
    fn on(&self, amount: u64) -> u64 {
        amount / self.0
    }
}

#[inline(never)]
fn book(accounts: &mut BTreeMap<u64, u64>, fees: &[Box<dyn Fee>], amount: u64) {
    let fee = fees[usize::from(amount % 97 == 0)].on(amount);
    if amount % 1009 != 0 {
        *accounts.entry(amount % 61).or_insert(0) += fee;
    } else {
        accounts.retain(|account, _| account % 7 != 0);
    }
}

fn main() {
    let fees: Vec<Box<dyn Fee>> = vec![Box::new(Flat(3)), Box::new(Share(11))];
    let mut accounts = BTreeMap::new();
    for amount in (1..20_000u64).map(|n| n * n % 65_521) {
        book(&mut accounts, &fees, amount);
    }
    println!("{}", accounts.values().sum::<u64>());
}
