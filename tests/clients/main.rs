//! HTTP, gRPC and streams, against real servers on loopback.

mod attribute;
mod deadlines;
mod event_openings;
mod events;
mod grpc;
mod hedging;
mod middleware;
mod predicates;
mod secrets;
mod sending;
mod server;
mod serving;
mod streams;
mod throttling;
mod tower_http;
mod verdicts;
mod ways;
mod writes;
