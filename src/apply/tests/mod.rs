mod faults;
mod fixture;
