"""Headers and labels of the generated tables, written independently of fcaudit's vocabulary."""

import random

type Vocabulary = dict[str, list[str]]

# Each entry is `role=header|header`. Entries are separated by semicolons.
ENGLISH = """
forecast=Forecast|Prediction|Predicted|Fcst|Forecast Value|Projected|yhat;
models=Baseline|Consensus Forecast|Stat Forecast|ML Forecast|Final Forecast|Planner Forecast;
model=Model|Method|Model Name|Algorithm|Forecaster; value=Value|Amount; key_figure=Key Figure|
Measure|Metric|Type; date=Date|Target Date|ds; week=Week; month=Month; quarter=Quarter; year=Year;
hour=Timestamp|Time|Interval Start; period=Period; origin=Snapshot|Forecast Date|Cutoff|Issued|
As Of; lag=Lag|Horizon|Lead Time|Step; row_number=Row|No|Index|Line No; record_key=Record ID|Key|
Row Key; version=Version|Revision; error=Error|Residual|Variance|Diff; absolute_error=Abs Error;
percentage_error=APE|Error Pct|Pct Error; flag=Holiday|Is Outlier|Event Flag|Reviewed; split=Split|
Dataset|Phase; weekday=Weekday|Day Of Week; loaded=Loaded At|Last Updated|ETL Timestamp;
settings=Params|Settings|Config; description=Description|Long Name; months_ahead=Months Ahead;
price=Unit Price|Unit Cost; revenue=Revenue|Total Cost; stock=Capacity; temperature=Temperature|
Temp C; parts=Morning|Evening
"""
ENGLISH_DOMAINS = {
    "retail": """actual=Actual|Sales|Units Sold|Actual Qty|Demand; item=SKU|Product|Item Code;
        location=Store|Warehouse|Region; stock=Stock|On Hand; flag=Promo|On Promotion;
        parts=Online|In Store""",
    "energy": """actual=Actual Load|Metered MWh|Observed|Actual MW; item=Feeder|Meter|Asset;
        location=Zone|Substation; forecast=Load Forecast|Forecast MW|Day Ahead Forecast;
        price=Tariff|Spot Price; parts=Residential|Industrial""",
    "support": """actual=Actual Calls|Calls Offered|Actual Volume; item=Queue|Skill|Team;
        location=Site|Centre; forecast=Forecast Calls|Forecast Volume|Expected Calls;
        parts=Mobile|Landline""",
    "health": """actual=Admissions|Observed|Actual Admissions; item=Ward|Specialty;
        location=Hospital|District; forecast=Predicted Admissions|Expected|Forecast;
        parts=Emergency|Elective""",
    "finance": """actual=Actuals|Actual Spend|Actual; item=Account|Cost Center;
        location=Entity|Business Unit; models=Budget|Rolling Forecast|Latest Estimate|Plan""",
    "transport": """actual=Passengers|Actual Trips|Ridership; item=Route|Line;
        location=Depot|Operator; parts=Adult|Concession""",
    "machine learning": """actual=y|y True|Target|Ground Truth; item=Unique ID|Series|Item ID;
        location=Group|Segment; forecast=y Pred|yhat|Pred|Prediction""",
}
LANGUAGES = {
    "German": """actual=Ist|Absatz|Istmenge|Verbrauch; forecast=Prognose|Vorhersage|Planmenge;
        models=Basisprognose|Vertriebsprognose|Plan; item=Artikel|Material|Artikelnummer;
        location=Werk|Filiale; model=Modell|Verfahren; value=Wert; key_figure=Kennzahl; date=Datum;
        week=Woche|KW; month=Monat; quarter=Quartal; year=Jahr; hour=Zeitpunkt; period=Periode;
        origin=Prognosedatum|Stand; lag=Horizont|Vorlauf; row_number=Nr|Zeile; record_key=Schlüssel;
        version=Version; error=Abweichung|Fehler; absolute_error=Absoluter Fehler;
        percentage_error=Abweichung %; flag=Aktion|Feiertag; split=Datensatz; weekday=Wochentag;
        loaded=Geladen am; settings=Parameter; description=Bezeichnung; months_ahead=Monate voraus;
        price=Preis; revenue=Umsatz; stock=Bestand; temperature=Temperatur; parts=Inland|Export""",
    "French": """actual=Réel|Ventes|Réalisé; forecast=Prévision|Prévu; models=Prévision statistique|
        Prévision finale|Budget; item=Produit|Article|Référence; location=Magasin|Entrepôt;
        model=Modèle|Méthode; value=Valeur; key_figure=Indicateur; date=Date|Jour; week=Semaine;
        month=Mois; quarter=Trimestre; year=Année; hour=Horodatage; period=Période;
        origin=Date de prévision; lag=Horizon|Échéance; row_number=Ligne; record_key=Clé;
        version=Version; error=Écart|Erreur; absolute_error=Erreur absolue;
        percentage_error=Écart %; flag=Férié|Promo; split=Échantillon; weekday=Jour de semaine;
        loaded=Chargé le; settings=Paramètres; description=Libellé; months_ahead=Mois d'avance;
        price=Prix; revenue=Chiffre d'affaires; stock=Stock; temperature=Température;
        parts=Boutique|Web""",
    "Spanish": """actual=Real|Ventas|Demanda real; forecast=Pronóstico|Previsión|Predicción;
        models=Pronóstico base|Pronóstico final|Presupuesto; item=Producto|Artículo;
        location=Tienda|Almacén; model=Modelo|Método; value=Valor; key_figure=Indicador|Concepto;
        date=Fecha; week=Semana; month=Mes; quarter=Trimestre; year=Año; hour=Fecha y hora;
        period=Periodo; origin=Fecha de pronóstico|Fecha de corte; lag=Horizonte; row_number=Fila;
        record_key=Clave; version=Versión; error=Error|Desviación; absolute_error=Error absoluto;
        percentage_error=Error %; flag=Festivo|Promoción; split=Conjunto; weekday=Día de la semana;
        loaded=Fecha de carga; settings=Parámetros; description=Descripción;
        months_ahead=Meses adelante; price=Precio; revenue=Ingresos; stock=Inventario;
        temperature=Temperatura; parts=Nacional|Exportación""",
    "Portuguese": """actual=Realizado|Vendas|Real; forecast=Previsão|Previsto; models=Previsão base|
        Previsão final|Orçamento; item=Produto|Item; location=Loja|Filial; model=Modelo|Método;
        value=Valor; key_figure=Indicador; date=Data; week=Semana; month=Mês; quarter=Trimestre;
        year=Ano; hour=Data e hora; period=Período; origin=Data da previsão; lag=Horizonte;
        row_number=Linha; record_key=Chave; version=Versão; error=Erro|Desvio;
        absolute_error=Erro absoluto; percentage_error=Erro %; flag=Feriado; split=Conjunto;
        weekday=Dia da semana; loaded=Data de carga; settings=Parâmetros; description=Descrição;
        months_ahead=Meses à frente; price=Preço; revenue=Receita; stock=Estoque;
        temperature=Temperatura; parts=Varejo|Atacado""",
    "Italian": """actual=Consuntivo|Vendite|Effettivo; forecast=Previsione|Previsto;
        models=Previsione base|Previsione finale|Budget; item=Prodotto|Articolo;
        location=Negozio|Magazzino; model=Modello|Metodo; value=Valore; key_figure=Indicatore|Voce;
        date=Data; week=Settimana; month=Mese; quarter=Trimestre; year=Anno; hour=Data e ora;
        period=Periodo; origin=Data previsione; lag=Orizzonte; row_number=Riga; record_key=Chiave;
        version=Versione; error=Errore|Scostamento; absolute_error=Errore assoluto;
        percentage_error=Errore %; flag=Festivo; split=Insieme; weekday=Giorno della settimana;
        loaded=Caricato il; settings=Parametri; description=Descrizione; months_ahead=Mesi avanti;
        price=Prezzo; revenue=Fatturato; stock=Giacenza; temperature=Temperatura;
        parts=Italia|Estero""",
    "Dutch": """actual=Werkelijk|Verkoop|Realisatie; forecast=Voorspelling|Prognose;
        models=Basisprognose|Definitieve prognose|Begroting; item=Artikel|Product;
        location=Winkel|Vestiging; model=Model|Methode; value=Waarde; key_figure=Kengetal;
        date=Datum; week=Week; month=Maand; quarter=Kwartaal; year=Jaar; hour=Tijdstip;
        period=Periode; origin=Prognosedatum|Peildatum; lag=Horizon; row_number=Volgnummer;
        record_key=Sleutel; version=Versie; error=Afwijking|Fout; absolute_error=Absolute fout;
        percentage_error=Afwijking %; flag=Feestdag; split=Dataset; weekday=Weekdag;
        loaded=Geladen op; settings=Instellingen; description=Omschrijving;
        months_ahead=Maanden vooruit; price=Prijs; revenue=Omzet; stock=Voorraad;
        temperature=Temperatuur; parts=Binnenland|Buitenland""",
    "Polish": """actual=Sprzedaż|Wykonanie|Rzeczywiste; forecast=Prognoza; models=Prognoza bazowa|
        Prognoza końcowa|Plan; item=Produkt|Towar; location=Sklep|Magazyn; model=Model|Metoda;
        value=Wartość; key_figure=Wskaźnik; date=Data; week=Tydzień; month=Miesiąc; quarter=Kwartał;
        year=Rok; hour=Czas; period=Okres; origin=Data prognozy; lag=Horyzont; row_number=Lp;
        record_key=Klucz; version=Wersja; error=Błąd|Odchylenie; absolute_error=Błąd bezwzględny;
        percentage_error=Błąd %; flag=Promocja; split=Zbiór; weekday=Dzień tygodnia;
        loaded=Data importu; settings=Parametry; description=Opis; months_ahead=Miesiące naprzód;
        price=Cena; revenue=Przychód; stock=Zapas; temperature=Temperatura; parts=Kraj|Eksport""",
    "Russian": """actual=Факт|Продажи; forecast=Прогноз; models=Базовый прогноз|Итоговый прогноз|
        План; item=Товар|Артикул; location=Магазин|Склад; model=Модель|Метод; value=Значение;
        key_figure=Показатель; date=Дата; week=Неделя; month=Месяц; quarter=Квартал; year=Год;
        hour=Время; period=Период; origin=Дата прогноза; lag=Горизонт; row_number=Номер строки;
        record_key=Ключ; version=Версия; error=Ошибка|Отклонение; absolute_error=Абсолютная ошибка;
        percentage_error=Ошибка %; flag=Акция; split=Выборка; weekday=День недели;
        loaded=Дата загрузки; settings=Параметры; description=Наименование;
        months_ahead=Месяцев вперёд; price=Цена; revenue=Выручка; stock=Остаток;
        temperature=Температура; parts=Опт|Розница""",
    "Chinese": """actual=实际|实际销量|实际值; forecast=预测|预测销量|预测值; models=基准预测|
        最终预测|计划; item=商品|产品编码; location=门店|仓库; model=模型|方法; value=数值;
        key_figure=指标; date=日期; week=周; month=月份; quarter=季度; year=年份; hour=时间;
        period=期间; origin=预测日期; lag=提前期; row_number=序号; record_key=记录编号;
        version=版本; error=误差; absolute_error=绝对误差; percentage_error=误差率; flag=是否促销;
        split=数据集; weekday=星期; loaded=更新时间; settings=参数; description=名称;
        months_ahead=提前月数; price=单价; revenue=销售额; stock=库存; temperature=气温;
        parts=线上|线下""",
    "Japanese": """actual=実績|販売実績|実績値; forecast=予測|需要予測|予測値; models=統計予測|
        最終予測|計画; item=商品|品目コード; location=店舗|倉庫; model=モデル|手法; value=値;
        key_figure=項目|指標; date=日付; week=週; month=年月; quarter=四半期; year=年; hour=日時;
        period=期間; origin=予測日; lag=ラグ; row_number=連番; record_key=キー; version=バージョン;
        error=誤差; absolute_error=絶対誤差; percentage_error=誤差率; flag=祝日フラグ;
        split=データ区分; weekday=曜日; loaded=更新日時; settings=パラメータ; description=名称;
        months_ahead=何か月先; price=単価; revenue=売上金額; stock=在庫; temperature=気温;
        parts=国内|海外""",
}
METHOD_NAMES = ["ARIMA", "ETS", "Prophet", "LightGBM", "XGBoost", "Theta", "LSTM", "Chronos"]
ARBITRARY_HEADERS = ["Orion", "Col7", "ZZFIELD3", "Kestrel", "Var2", "MX4"]
HEADER_STYLES = ["title", "title", "snake", "snake", "upper", "camel", "lower"]


def parse_vocabulary(text: str) -> Vocabulary:
    """Return the headers of each role in `text`."""
    vocabulary = {}
    for entry in text.split(";"):
        role, headers = entry.split("=")
        vocabulary[role.strip()] = [header.strip() for header in headers.split("|")]
    return vocabulary


def choose_vocabulary(rng: random.Random) -> tuple[str, Vocabulary]:
    """Return a language and its vocabulary in one header style. Half of the draws are English."""
    if rng.random() < 0.5:
        language = "English"
        domain = rng.choice(list(ENGLISH_DOMAINS.values()))
        vocabulary = parse_vocabulary(ENGLISH) | parse_vocabulary(domain)
    else:
        language = rng.choice(list(LANGUAGES))
        vocabulary = parse_vocabulary(LANGUAGES[language])
    style = rng.choice(HEADER_STYLES)
    return language, {
        role: [format_header(header, style) for header in headers]
        for role, headers in vocabulary.items()
    }


def format_header(header: str, style: str) -> str:
    """Return `header` in `style`, one of `HEADER_STYLES`."""
    if style == "snake":
        return header.lower().replace(" ", "_")
    if style == "upper":
        return header.upper().replace(" ", "_")
    if style == "camel":
        return "".join(word[0].upper() + word[1:] for word in header.split())
    if style == "lower":
        return header.lower()
    return header
