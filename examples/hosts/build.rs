//! Generates the client and server of `proto/inventory.proto` without needing `protoc`.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

fn method(route: &str, comment: &str) -> MethodBuilder {
    Method::builder()
        .name(route.to_lowercase())
        .route_name(route)
        .comment(format!(" {comment}"))
        .input_type("crate::Item")
        .output_type("crate::Item")
        .codec_path("tonic_prost::ProstCodec")
}

fn main() {
    let methods = [
        method("Check", "Gives the stock of one product."),
        method("Reserve", "Takes some of it, and gives what is left."),
        method("List", "Gives the stock of every product.").server_streaming(),
        method("Restock", "Adds to the stock, and gives the total added.").client_streaming(),
        method("Track", "Gives the stock of each product as it is named.").client_streaming().server_streaming(),
    ];
    let service = Service::builder().package("shop").name("Inventory").comment(" A shop's stock.");
    let service = methods.into_iter().fold(service, |service, method| service.method(method.build()));
    Builder::new().compile(&[service.build()]);
    println!("cargo::rerun-if-changed=build.rs");
}
