//! Any document is read or refused with a reason. JSON means the same however it is laid out, and a
//! key that we do not know is never ignored.
#![no_main]

use serde_json::{Value, json};
use surefoot_apisix::{Config, Error, Gateway};

/// What the document means, as `Config` prints it.
fn read(document: &[u8]) -> Result<String, Error> {
    Config::from_reader(document).map(|config| config.to_string())
}

fn build(config: &Config) -> Result<(), Error> {
    // The runtime is never driven, so no probe starts and no address in the input is dialled.
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _entered = runtime.enter();
    Gateway::new(config).map(drop)
}

fn check(document: &[u8]) {
    let config = Config::from_reader(document);
    let built = config.as_ref().map(build);
    let meaning = config.as_ref().map(Config::to_string);

    let Ok(mut json) = serde_json::from_slice::<Value>(document) else { return };
    if let (Ok(Err(error)), Ok(meaning), Some(_)) = (built, &meaning, json.get("routes")) {
        assert!(!error.path().is_empty() || meaning.is_empty(), "{error} names no path");
    }
    // serde_json keeps the last of a repeated key, which we refuse.
    if meaning.as_ref().is_err_and(|error| error.to_string().contains("duplicate")) {
        return;
    }
    for layout in [format!("{json}"), format!("{json:#}")] {
        let again = read(layout.as_bytes());
        assert!(again.as_ref().ok() == meaning.as_ref().ok(), "{meaning:?}, but as {layout} it is {again:?}");
    }

    for place in ["/routes/0", "/upstreams/0"] {
        let object = json.pointer_mut(place).and_then(Value::as_object_mut);
        // A route's `status` can disable it, and then nothing in it matters.
        if let Some(object) = object.filter(|object| !object.contains_key("status")) {
            object.insert("retrys".into(), json!(1));
            assert!(read(json.to_string().as_bytes()).is_err(), "ignored a misspelt key in {json}");
            json.pointer_mut(place).and_then(Value::as_object_mut).unwrap().remove("retrys");
        }
    }
}

libfuzzer_sys::fuzz_target!(|document: &[u8]| check(document));
